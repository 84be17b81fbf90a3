"""The static checks, of a schedule and of its routes. Neither moves any data."""

"""The `formula` command."""

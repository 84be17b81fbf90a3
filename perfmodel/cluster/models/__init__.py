"""The shapes of transformers, and the readers of their files."""

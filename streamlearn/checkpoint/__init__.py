"""The stored format: its file, its typed schemas, and its migrations."""

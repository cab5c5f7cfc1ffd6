"""Bytes in, chunks out: the file formats, and where their records begin and end."""

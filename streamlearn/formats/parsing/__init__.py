"""Chunks in, cells out: what each value is, whatever came before it."""

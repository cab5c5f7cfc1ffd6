"""Defaults that both the library and the command line's help state. It imports nothing."""

MAX_FEATURES = 1_000_000
WINDOW = 1000
MAX_BODY_BYTES = 4 << 20
MAX_BODY_RECORDS = 10_000

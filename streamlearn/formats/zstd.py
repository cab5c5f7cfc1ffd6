"""Zstandard, of any number of frames."""

import re
from collections.abc import Iterator

import zstandard

START = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or one to skip
_STEP = 512  # which expands to 16 MB at most


def decompressed(blocks: Iterator[bytes], most: int) -> Iterator[bytes]:
    """Blocks of at most that size. Raises `EOFError` for damaged or incomplete data."""
    # The library's own reader would take a file that is cut short for a whole one.
    frame, text = zstandard.ZstdDecompressor().decompressobj(), bytearray()
    for block in blocks:
        for start in range(0, len(block), _STEP):
            step = block[start : start + _STEP]
            while step:
                frame = zstandard.ZstdDecompressor().decompressobj() if frame.eof else frame
                try:
                    text += frame.decompress(step)
                except zstandard.ZstdError as error:
                    raise EOFError(error) from error
                step = frame.unused_data if frame.eof else b""
            while len(text) > most:
                yield bytes(text[:most])
                del text[:most]
        if text:
            yield bytes(text)
            text.clear()
    if not frame.eof:
        raise EOFError("it ends within a frame")

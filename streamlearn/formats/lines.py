"""A file or pipe as whole lines of UTF-8, whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import zlib
from collections.abc import Generator, Iterator

import numpy as np

from streamlearn.errors import StreamlearnError
from streamlearn.formats import zstd
from streamlearn.formats.chunks import MAX_RECORD_BYTES
from streamlearn.formats.json_array import unwrapped
from streamlearn.formats.read_ahead import ReadAhead

_GZIP = b"\x1f\x8b"
_READ_BYTES = 7 * MAX_RECORD_BYTES // 8  # so only the first line of a read can be too long
_PIPE_BLOCKS = 16
_AT_ONCE_SECONDS = 0.001


class Lines:
    """Holds lines that were read and not yet consumed, and a digest of those consumed.

    A line over the size limit is cut just past it, so that it can be refused without being held.
    """

    def __init__(self, file: io.BufferedReader, name: str, encoding: str) -> None:
        self.held = b""
        self.ended = False
        self.consumed = self.digest = 0
        self._unended = 0
        self._file, self._name, self._encoding = file, name, encoding
        self._piped = not file.seekable()
        blocks = self._whole_lines(unwrapped(_unix_line_ends(self._utf8())))
        self._pipe = ReadAhead(blocks, _PIPE_BLOCKS) if self._piped else None
        self._blocks = self._pipe or blocks

    @property
    def finished(self) -> bytes:
        """What is held, without a last line that the input did not end."""
        return self.held[: max(len(self.held) - self._unended, 0)]

    def extend(self, size: int) -> None:
        """Wait for more input, and take `size` bytes or more of it if they come at once."""
        blocks, total = [self.held], 0
        for block in self._blocks:
            blocks.append(block)
            total += len(block)
            if not self._unended and (total >= size or not self.ready(_AT_ONCE_SECONDS)):
                break
        else:
            self.ended = True
        self.held = b"".join(filter(None, blocks))

    def ready(self, seconds: float) -> bool:
        """Whether more input, or its end, comes within this time."""
        return self._pipe is None or self._pipe.ready(seconds)

    def close(self) -> None:
        """A pipe is left open if a read of it may still be waiting."""
        if self._pipe is None or self._pipe.close(0):
            self._file.close()

    def consume(self, size: int) -> None:
        self.digest = zlib.crc32(memoryview(self.held)[:size], self.digest)
        self.consumed += size
        self.held = self.held[size:]

    def skip_to(self, consumed: int) -> None:
        while self.consumed < consumed and (self.held or not self.ended):
            if not self.held:
                self.extend(_READ_BYTES)
            self.consume(min(len(self.held), consumed - self.consumed))

    def _utf8(self) -> Iterator[bytes]:
        stream = gzip.GzipFile(fileobj=self._file) if self._file.peek()[:2] == _GZIP else self._file
        blocks: Iterator[bytes] = iter(lambda: stream.read1(_READ_BYTES), b"")
        if stream is self._file and zstd.START.match(self._file.peek()):
            blocks = zstd.decompressed(blocks, _READ_BYTES)
        try:
            if codecs.lookup(self._encoding).name == "utf-8":
                yield from blocks
            else:
                # A byte that does not decode stays invalid, and so rejects only its own record.
                for text in codecs.iterdecode(blocks, self._encoding, "surrogateescape"):
                    yield text.encode(errors="surrogatepass")
        except UnicodeError as error:
            raise StreamlearnError(
                f"{self._name} is not {self._encoding} text; give its encoding with --encoding"
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise StreamlearnError(
                f"{self._name} is damaged or incomplete gzip or zstd ({error}); fetch it again"
            ) from error

    def _whole_lines(self, blocks: Iterator[bytes]) -> Generator[bytes]:
        """One block of lines, perhaps empty, for each read: the caller decides whether to wait."""
        begun = b""
        for block in blocks:
            first, last = block.find(b"\n"), block.rfind(b"\n")
            if first < 0:
                begun += block[: MAX_RECORD_BYTES + 1 - len(begun)]
                yield b""
            else:
                line = (begun + block[:first])[: MAX_RECORD_BYTES + 1]
                yield line + memoryview(block)[first : last + 1]
                begun = block[last + 1 :]
        if begun:
            self._unended = 0 if self._piped else len(begun) + 1  # a closed pipe never grows
            yield begun + b"\n"


def _unix_line_ends(blocks: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for block in blocks:
        rest = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        yield _without_returns(rest) if b"\r" in rest else rest


def _without_returns(block: bytes) -> bytes:
    text = np.frombuffer(block, np.uint8)
    if (text[np.flatnonzero(text[:-1] == ord("\r")) + 1] == ord("\n")).all():
        return block.replace(b"\r", b"") + b"\n" * block.endswith(b"\r")  # 20 times as fast
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

"""Opens a file, compressed or not, and cuts its text into blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Generator, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from streameval.core.errors import UsageError
from streameval.sources import limits

BLOCK_CHARACTERS = 4_000_000

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}


class Block(NamedTuple):
    first_line: int
    text: str
    """Ends with a line feed, which every kind of line end has become."""


def display_name(path: str) -> str:
    return "stdin" if path == "-" else path


@contextmanager
def open_bytes(path: str) -> Iterator[io.BufferedReader]:
    with ExitStack() as stack:
        try:
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            if not hasattr(stream, "peek"):
                stream = io.BufferedReader(stream)
            for magic, unpack in _UNPACKERS.items():
                if stream.peek(8).startswith(magic):
                    stream = stack.enter_context(unpack(stream))
            yield stream
        except (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, gzip.BadGzipFile) as error:
            raise UsageError(f"{display_name(path)}: the compressed file is damaged: {error}") from None
        except OSError as error:
            raise UsageError(f"{display_name(path)}: {error.strerror or error}") from None


def read_blocks(stream: io.BufferedReader, encoding: str, name: str) -> Generator[Block]:
    """Bytes that are not text become U+FFFD, so a stray one in an unused column costs nothing."""
    text = io.TextIOWrapper(stream, encoding, errors="replace")
    line = 1
    try:
        while block := text.read(BLOCK_CHARACTERS):
            if not block.endswith("\n"):
                block += (rest := text.readline(limits.RECORD_BYTES + 1))
                if (
                    line == 1
                    and block.find("\n", 0, limits.RECORD_BYTES + 1) < 0
                    and len(block) > limits.RECORD_BYTES
                ):
                    raise UsageError(f"{name}:1: {limits.TOO_LARGE}; a log has one record on each line")
                # Enough of an overlong line is kept for it to be rejected; the rest is never held.
                while rest and not rest.endswith("\n"):
                    rest = text.readline(limits.RECORD_BYTES)
                block = block if block.endswith("\n") else block + "\n"
            yield Block(line, block.removeprefix("\ufeff") if line == 1 else block)
            line += block.count("\n")
    except UnicodeError as error:
        raise UsageError(f"{name}: encoding {encoding!r} does not fit: {error}") from None
    finally:
        if not text.closed:
            text.detach()  # Standard input is not ours to close.

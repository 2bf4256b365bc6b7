"""The bytes of a file that is yet to be written."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

READ_SIZE = 1 << 20
WORTH_A_THREAD = 128 << 10  # handing a smaller file to one costs more than reading it

Patch = tuple[int, bytes]


@dataclass(frozen=True, slots=True)
class Content:
    """A source file with patches laid over it, so that editing a large library needs no copy of it.

    A patch may lie past the end of the source; the gap reads as zeros.
    """

    source: Path | None
    size: int
    patches: tuple[Patch, ...] = ()
    offset: int = 0  # where it starts in the source

    @classmethod
    def of_span(cls, source: Path, span: tuple[int, int] | None) -> Content:
        """With no offset and size, the whole file."""
        return cls(source, span[1], offset=span[0]) if span else cls.of_file(source)

    @classmethod
    def of_file(cls, source: Path, patches: tuple[Patch, ...] = ()) -> Content:
        size = max([source.stat().st_size, *(offset + len(data) for offset, data in patches)])
        return cls(source, size, patches)

    @classmethod
    def of_bytes(cls, data: bytes) -> Content:
        return cls(None, len(data), ((0, data),))

    @contextmanager
    def reading(self) -> Iterator[Callable[[int, int], bytearray]]:
        """A function that takes a position and a size."""
        descriptor = os.open(self.source or os.devnull, os.O_RDONLY)

        def read(start: int, size: int) -> bytearray:
            data = bytearray(size)
            os.preadv(descriptor, [data], self.offset + start)
            for offset, patch in self.patches:
                low, high = max(offset, start), min(offset + len(patch), start + size)
                if low < high:
                    data[low - start : high - start] = patch[low - offset : high - offset]
            return data

        try:
            yield read
        finally:
            os.close(descriptor)

    def chunks(self, chunk_size: int = READ_SIZE) -> Iterator[bytearray]:
        with self.reading() as read:
            for start in range(0, self.size, chunk_size):
                yield read(start, min(chunk_size, self.size - start))

    def digest(self) -> Digest:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return Digest(digest.digest(), self.size)

    def write_to(self, path: str | Path, mode: int) -> Digest:
        """As a new file. It is opened only once, since ext4 flushes one that is truncated."""
        digest = hashlib.sha256()
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb", READ_SIZE >> 4) as output:
            for chunk in self.chunks():
                digest.update(chunk)
                output.write(chunk)
        return Digest(digest.digest(), self.size)


@dataclass(frozen=True, slots=True)
class Digest:
    """What was written."""

    sha256: bytes
    size: int


def sha256_of(path: Path) -> bytes:
    return Content.of_file(path).digest().sha256


def read_range(descriptor: int, start: int, size: int) -> Iterator[bytes]:
    for position in range(start, start + size, READ_SIZE):
        yield os.pread(descriptor, min(READ_SIZE, start + size - position), position)

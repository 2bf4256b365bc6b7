"""The bytes of a file that is yet to be written."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

READ_SIZE = 1 << 20

Patch = tuple[int, bytes]


@dataclass(frozen=True)
class Content:
    """A source file with patches laid over it, so that editing a large library needs no copy of it.

    A patch may lie past the end of the source; the gap reads as zeros.
    """

    source: Path | None
    size: int
    patches: tuple[Patch, ...] = ()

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
        with ExitStack() as stack:
            file = stack.enter_context(self.source.open("rb", buffering=0)) if self.source else None

            def read(start: int, size: int) -> bytearray:
                data = bytearray(size)
                if file:
                    os.preadv(file.fileno(), [data], start)
                for offset, patch in self.patches:
                    low, high = max(offset, start), min(offset + len(patch), start + size)
                    if low < high:
                        data[low - start : high - start] = patch[low - offset : high - offset]
                return data

            yield read

    def chunks(self, chunk_size: int = READ_SIZE) -> Iterator[bytearray]:
        with self.reading() as read:
            for start in range(0, self.size, chunk_size):
                yield read(start, min(chunk_size, self.size - start))

    def digest(self) -> Digest:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return Digest(digest.digest(), self.size)

    def write_to(self, path: Path, mode: int) -> None:
        """As a new file."""
        path.touch(mode, exist_ok=False)
        if self.source:
            shutil.copyfile(self.source, path)  # inside the kernel
        with path.open("r+b") as output:
            for offset, data in self.patches:
                output.seek(offset)
                output.write(data)


@dataclass(frozen=True)
class Digest:
    """What was written."""

    sha256: bytes
    size: int


def sha256_of(path: Path) -> bytes:
    return Content.of_file(path).digest().sha256


def read_range(descriptor: int, start: int, size: int) -> Iterator[bytes]:
    for position in range(start, start + size, READ_SIZE):
        yield os.pread(descriptor, min(READ_SIZE, start + size - position), position)

"""The bytes of a file that is yet to be written."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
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

    def chunks(self, chunk_size: int = READ_SIZE) -> Iterator[bytearray]:
        with ExitStack() as stack:
            file = stack.enter_context(self.source.open("rb")) if self.source else None
            for start in range(0, self.size, chunk_size):
                end = min(start + chunk_size, self.size)
                chunk = bytearray(end - start)
                if file:
                    file.readinto(chunk)
                for offset, data in self.patches:
                    low, high = max(offset, start), min(offset + len(data), end)
                    if low < high:
                        chunk[low - start : high - start] = data[low - offset : high - offset]
                yield chunk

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

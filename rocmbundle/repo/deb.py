"""A deb, read in one pass over a stream. Its checksum in the signed index covers all of it."""

from __future__ import annotations

from collections.abc import Generator

from rocmbundle.repo import tar
from rocmbundle.repo.members import Entry
from rocmbundle.repo.streams import FormatError, Reader, drain

_MAGIC = b"!<arch>\n"
_MOST_PARTS = 100


def read_members(package: Reader) -> Generator[Entry]:
    """Read the stream to its end. Raises FormatError."""
    if package.peek(len(_MAGIC)) != _MAGIC:
        raise FormatError("it is not a deb")
    package.skip(len(_MAGIC))
    yield from tar.read_members(package.pieces(_seek_data(package)))
    drain(package.rest())


def _seek_data(package: Reader) -> int:
    """Skip the parts before data.tar, and return its size."""
    for _ in range(_MOST_PARTS):
        header = package.read(60)
        if not (header.endswith(b"`\n") and header[48:58].strip().isdigit()):
            break
        size = int(header[48:58])
        if header.startswith(b"data.tar"):
            return size
        package.skip(size + size % 2)
    raise FormatError("it has no data.tar")

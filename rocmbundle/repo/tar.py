"""A compressed tar archive, read in one pass over a stream."""

from __future__ import annotations

import tarfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import count

from rocmbundle.repo.decompression import decompressed
from rocmbundle.repo.members import Entry, File, HardLink, Link, budget_for_names, check_count, member_name
from rocmbundle.repo.streams import Ahead, FormatError, Reader, drain

_LARGEST_TAR_HEADER = 1 << 20


class _Forward:
    """As much of a file as tarfile needs to read headers. Its own stream mode would copy all the data."""

    def __init__(self, archive: Reader) -> None:
        self._archive = archive
        self.last_read = b""

    def tell(self) -> int:
        return self._archive.position

    def seek(self, position: int) -> None:
        if position < self.tell():
            raise FormatError("its tar archive is damaged")
        self._archive.skip(position - self.tell())

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LARGEST_TAR_HEADER:
            raise FormatError(f"a member has a header of {size} bytes")
        self.last_read = self._archive.read(size)
        return self.last_read


def read_members(packed: Iterable[bytes | memoryview]) -> Generator[Entry]:
    """Raises FormatError."""
    with closing(Ahead(decompressed(packed))) as chunks:
        try:
            yield from _read_tar(Reader(chunks))
        except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
            raise FormatError(f"its tar archive is damaged ({error})") from None
        drain(chunks)


def _read_tar(archive: Reader) -> Iterator[Entry]:
    if archive.peek(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE):
        return  # in an archive with no members, Python 3.10 would seek backwards
    file = _Forward(archive)
    tar = tarfile.TarFile(fileobj=file, encoding="utf-8", errors="replace")  # type: ignore[arg-type]
    names = budget_for_names()
    for number in count(1):
        info = tar.next()
        if info is None:
            break
        tar.members.clear()  # type: ignore[attr-defined]
        check_count(number)
        names.spend(len(info.name) + len(info.linkname))
        name = member_name(info.name)
        if info.issparse() or info.size < 0:
            raise FormatError(f"its member {name} is sparse or damaged")
        if info.issym():
            yield Link(name, info.linkname)
        elif info.islnk():
            yield HardLink(name, member_name(info.linkname))
        elif info.isreg():
            yield File((name,), info.size, bool(info.mode & 0o111), archive.pieces(info.size))
    if any(file.last_read):  # tarfile takes a damaged header for the end
        raise FormatError("its tar archive is damaged")

"""The payload of an RPM, read in one pass over a stream.

A signature covers only the header. So names, modes and links are taken from there, and the payload gives
nothing but data, which must match the header's digest for that file.
"""

from __future__ import annotations

import hashlib
import stat
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing

from rocmbundle.repo.cpio import read_cpio
from rocmbundle.repo.decompression import decompressed
from rocmbundle.repo.members import Entry, File, Link
from rocmbundle.repo.rpm_header import Header, Listed
from rocmbundle.repo.streams import Ahead, FormatError, Reader, drain


def read_members(header: Header, package: Reader) -> Generator[Entry]:
    """Read the payload to its end. Raises FormatError, also from a file's data when that is not as listed."""
    packed = [file for file in header.files if not file.is_ghost]
    yield from (Link(file.name, file.target) for file in packed if stat.S_ISLNK(file.mode))
    regular = {file.name: file for file in packed if stat.S_ISREG(file.mode)}
    awaited: defaultdict[object, list[Listed]] = defaultdict(list)
    for file in regular.values():
        awaited[_content(file)].append(file)

    def entry(files: list[Listed], data: Iterator[memoryview]) -> File:
        names, file = tuple(each.name for each in files), files[0]
        return File(names, file.size, bool(file.mode & 0o111), _as_listed(data, file, header.algorithm))

    def packed_size(file: Listed) -> int:
        """Of a set of hard links, only the last carries the data."""
        has_data = file in awaited.get(_content(file), [])[-1:] or stat.S_ISLNK(file.mode)
        return file.size if has_data else 0

    sizes = [(file.name, packed_size(file)) for file in header.files]
    with closing(Ahead(decompressed(package.rest()))) as chunks:
        for name, size, data in read_cpio(Reader(chunks), sizes):
            if name in regular and size == regular[name].size and _content(regular[name]) in awaited:
                yield entry(awaited.pop(_content(regular[name])), data)
        drain(chunks)
    yield from (entry(files, iter(())) for files in awaited.values())  # these fail if they are wanted


def _as_listed(data: Iterator[memoryview], file: Listed, algorithm: str) -> Iterator[memoryview]:
    digest = hashlib.new(algorithm, usedforsecurity=False)  # or a FIPS system refuses el7's MD5
    for piece in data:
        digest.update(piece)
        yield piece
    if digest.hexdigest() != file.digest.lower():
        raise FormatError(f"its file {file.name} is not the one that its header lists")


def _content(file: Listed) -> object:
    """The same for all names of a hard-linked file."""
    return file.inode, file.digest, file.mode

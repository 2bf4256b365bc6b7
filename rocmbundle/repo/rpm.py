"""The members of an RPM, read in one pass over a stream."""

from __future__ import annotations

import os
import re
import stat
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from rocmbundle.repo.streams import FormatError, Reader, decompressed, drain

MOST_MEMBERS = 1_000_000
_LONGEST_PATH = 4096
_LEAD_SIZE = 96
_LEAD_MAGIC = b"\xed\xab\xee\xdb"
_HEADER_MAGIC = b"\x8e\xad\xe8"
_HEADER_START = struct.Struct(">3s5xII")  # magic, number of index entries, size of the data
_INDEX_ENTRY_SIZE = 16
_CPIO_MAGICS = (b"070701", b"070702")
_CPIO_FIELDS = re.compile(rb"[0-9a-fA-F]{104}")
_CPIO_FIELDS_SIZE = 13 * 8


@dataclass(frozen=True)
class File:
    """A regular file under each of its wanted names. Its data must be read before the next member."""

    names: tuple[str, ...]
    size: int
    data: Iterator[memoryview]


@dataclass(frozen=True)
class Link:
    name: str
    target: str


def read_members(chunks: Iterable[bytes], is_wanted: Callable[[str], bool]) -> Iterator[File | Link]:
    """Yield the wanted files and every symbolic link, and read the stream to its end. Raises FormatError."""
    package = Reader(chunks)
    if package.read(_LEAD_SIZE)[:4] != _LEAD_MAGIC:
        raise FormatError("it is not an RPM")
    signature_size = _skip_header(package)
    package.skip(-signature_size % 8)
    _skip_header(package)
    payload = Reader(decompressed(package.rest()))
    yield from read_cpio(payload, is_wanted)
    drain(payload.rest())


def read_cpio(archive: Reader, is_wanted: Callable[[str], bool]) -> Iterator[File | Link]:
    # Of a set of hard links only the last carries the data, and it may not be a wanted name itself.
    waiting: defaultdict[int, list[str]] = defaultdict(list)
    for _ in range(MOST_MEMBERS + 1):
        name, inode, mode, link_count, size = _read_entry(archive)
        if name == "TRAILER!!!":
            yield from (File(tuple(names), 0, iter(())) for names in waiting.values())
            return
        data = archive.pieces(size)
        if stat.S_ISLNK(mode):
            if size > _LONGEST_PATH:
                raise FormatError(f"the link {name} has a target of {size} bytes")
            yield Link(name, os.fsdecode(b"".join(data)))
        elif stat.S_ISREG(mode):
            names = waiting.pop(inode, []) if link_count > 1 else []
            if is_wanted(name):
                names.append(name)
            if names and link_count > 1 and not size:
                waiting[inode] = names
            elif names:
                yield File(tuple(names), size, data)
        drain(data)
        archive.skip(-size % 4)
    raise FormatError(f"it has more than {MOST_MEMBERS:,} members")


def _skip_header(package: Reader) -> int:
    magic, entry_count, data_size = _HEADER_START.unpack(package.read(_HEADER_START.size))
    if magic != _HEADER_MAGIC:
        raise FormatError("its RPM header is damaged")
    size: int = entry_count * _INDEX_ENTRY_SIZE + data_size
    package.skip(size)
    return size


def _read_entry(archive: Reader) -> tuple[str, int, int, int, int]:
    """Name, inode, mode, link count and size."""
    magic = archive.read(6)
    if magic == b"07070X":
        raise FormatError("its payload is in the format for files of 4 GiB or more, which is not supported")
    if magic not in _CPIO_MAGICS or not _CPIO_FIELDS.fullmatch(text := archive.read(_CPIO_FIELDS_SIZE)):
        raise FormatError("its payload is not a cpio archive")
    inode, mode, _, _, link_count, _, size, *_, name_size, _ = struct.unpack(
        ">13I", bytes.fromhex(text.decode())
    )
    if name_size > _LONGEST_PATH:
        raise FormatError(f"a member has a name of {name_size} bytes")
    name = os.fsdecode(archive.read(name_size).partition(b"\0")[0])
    archive.skip(-(len(magic) + _CPIO_FIELDS_SIZE + name_size) % 4)
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise FormatError(f"its member {name!r} would leave the destination")
    return "/".join(parts), inode, mode, link_count, size

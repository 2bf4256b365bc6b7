"""The two headers of an RPM. They are read here because rpm-rs panics on a damaged one.

The format is specified in https://rpm-software-management.github.io/rpm/manual/format_header.html
"""

from __future__ import annotations

import base64
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rocmbundle.repo.members import budget_for_names, check_count, member_name
from rocmbundle.repo.streams import FormatError, Reader

LARGEST_HEADER = 32 << 20
_LEAD_SIZE = 96
_LEAD_MAGIC = b"\xed\xab\xee\xdb"
_MAGIC = b"\x8e\xad\xe8"
_START = struct.Struct(">3s5xII")  # magic, number of entries, size of the data
_ENTRY = struct.Struct(">IIII")  # tag, type, offset, count
_MOST_ENTRIES = 0xFFFF  # as in rpm
_NUMBER_TYPES = {3: "H", 4: "I", 5: "Q"}

_DSA, _RSA, _OPENPGP = 267, 268, 278  # signatures of the main header alone
_NAME, _VERSION, _RELEASE = 1000, 1001, 1002
_SIZES, _MODES, _DIGESTS, _TARGETS, _FLAGS, _DEVICES, _INODES = 1028, 1030, 1035, 1036, 1037, 1095, 1096
_FOLDER_NUMBERS, _BASE_NAMES, _FOLDERS, _LONG_SIZES, _ALGORITHM = 1116, 1117, 1118, 5008, 5011
_ALGORITHMS = {1: "md5", 2: "sha1", 8: "sha256", 9: "sha384", 10: "sha512", 12: "sha3_256", 14: "sha3_512"}
_GHOST = 1 << 6


@dataclass(frozen=True, slots=True)
class Listed:
    """A member, as the header lists it."""

    name: str
    mode: int
    size: int
    digest: str
    target: str
    is_ghost: bool  # listed, but not packed
    inode: tuple[int, int]


@dataclass(frozen=True)
class Header:
    name: str
    version: str
    signed_bytes: bytes
    signatures: list[bytes]
    algorithm: str  # of the members' digests
    files: list[Listed]


def read_header(package: Reader) -> Header:
    """Leaves the reader at the payload. Raises FormatError."""
    if package.peek(len(_LEAD_MAGIC)) != _LEAD_MAGIC:
        raise FormatError("it is not an RPM")
    package.skip(_LEAD_SIZE)
    with _refusing_damage():
        seal = _Tags(package)
        package.skip(-len(seal.raw) % 8)
        main = _Tags(package)
        (name,), (version,), (release,) = map(main.texts, (_NAME, _VERSION, _RELEASE))
        (algorithm,) = main.numbers(_ALGORITHM) or (1,)
        signatures = [*map(seal.blob, (_RSA, _DSA)), *map(base64.b64decode, seal.texts(_OPENPGP))]
        return Header(
            name=name,
            version=f"{version}-{release}",
            signed_bytes=main.raw,
            signatures=list(dict.fromkeys(filter(None, signatures))),
            algorithm=_ALGORITHMS[algorithm],
            files=_list_files(main),
        )


class _Tags:
    """One header. A tag that it lacks reads as empty."""

    def __init__(self, package: Reader) -> None:
        start = package.read(_START.size)
        magic, entry_count, data_size = _START.unpack(start)
        if magic != _MAGIC or entry_count > _MOST_ENTRIES:
            raise ValueError
        if data_size > LARGEST_HEADER:
            raise FormatError(f"its RPM header is larger than {LARGEST_HEADER >> 20} MiB")
        index = package.read(entry_count * _ENTRY.size)
        self.raw = start + index + package.read(data_size)
        self._entries = {
            tag: (kind, len(start) + len(index) + offset, count)
            for tag, kind, offset, count in _ENTRY.iter_unpack(index)
        }

    def blob(self, tag: int) -> bytes:
        _, start, count = self._entries.get(tag, (0, 0, 0))
        return self.raw[start : start + count]

    def numbers(self, tag: int) -> tuple[int, ...]:
        kind, start, count = self._entries.get(tag, (4, 0, 0))
        check_count(count)
        return struct.unpack_from(f">{count}{_NUMBER_TYPES[kind]}", self.raw, start)

    def texts(self, tag: int) -> list[str]:
        _, start, count = self._entries.get(tag, (0, 0, 0))
        check_count(count)
        texts = []
        for _ in range(count):
            end = self.raw.index(b"\0", start)
            texts.append(self.raw[start:end].decode(errors="replace"))
            start = end + 1
        return texts


def _list_files(tags: _Tags) -> list[Listed]:
    folders = tags.texts(_FOLDERS)
    paths = list(zip(tags.numbers(_FOLDER_NUMBERS), tags.texts(_BASE_NAMES), strict=True))
    budget_for_names().spend(sum(len(folders[number]) + len(name) for number, name in paths))
    columns = zip(
        (member_name(folders[number] + name) for number, name in paths),
        tags.numbers(_MODES),
        tags.numbers(_LONG_SIZES) or tags.numbers(_SIZES),
        tags.texts(_DIGESTS),
        tags.texts(_TARGETS),
        (bool(flags & _GHOST) for flags in tags.numbers(_FLAGS)),
        zip(tags.numbers(_DEVICES), tags.numbers(_INODES), strict=True),
        strict=True,
    )
    return [Listed(*row) for row in columns]


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, struct.error):
        raise FormatError("its RPM header is damaged") from None

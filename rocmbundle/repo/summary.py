"""The little that we need of an index, which may unpack to hundreds of MB."""

from __future__ import annotations

import fnmatch
from collections import defaultdict
from collections.abc import Iterable

from rocmbundle.repo.streams import FormatError

LARGEST_SUMMARY = 48 << 20
_OVERHEAD = 100  # of holding one name in memory

# A package's name, the SONAMEs that it provides with blanks between, and its unparsed record.
Row = tuple[bytes, bytes, bytes]


class Summary:
    def __init__(self, rows: Iterable[Row]) -> None:
        """Raises FormatError."""
        self._fields: list[bytes] = []
        self._by_name: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._by_soname: defaultdict[bytes, list[bytes]] = defaultdict(list)
        size = 0
        for row in rows:
            name, sonames, record = row
            size += len(record) + len(sonames) + _OVERHEAD * (2 + sonames.count(b" "))
            if size > LARGEST_SUMMARY:
                raise FormatError(f"its packages' names and checksums take over {LARGEST_SUMMARY >> 20} MiB")
            self._fields += row
            self._by_name[name].append(record)
            for soname in sonames.split():
                self._by_soname[soname].append(record)

    @classmethod
    def from_bytes(cls, data: bytes) -> Summary:
        fields = data.split(b"\0") if data else []
        return cls(zip(fields[::3], fields[1::3], fields[2::3], strict=True))

    def to_bytes(self) -> bytes:
        data = b"\0".join(self._fields)
        if data.count(b"\0") > max(len(self._fields) - 1, 0):
            raise FormatError("it is not text")
        return data

    def named(self, name: str) -> list[bytes]:
        return self._by_name.get(name.encode(errors="replace"), [])

    def names(self, glob: str) -> list[str]:
        return [name.decode(errors="replace") for name in fnmatch.filter(self._by_name, glob.encode())]

    def providing(self, soname: str) -> list[bytes]:
        return self._by_soname.get(soname.encode(errors="replace"), [])

"""Bounds-checked access to the tables of a dynamically linked ELF file."""

from __future__ import annotations

import os
from itertools import takewhile

from ..errors import ElfError
from . import layout
from .layout import Header, Section, Segment
from .records import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from struct import Struct
    from typing import Any

    Read = Callable[[int, int], bytes | bytearray]  # from a position and a size

# A symbol's version index has 15 bits, so a longer chain of version records is damage.
_MOST_VERSIONS = 1 << 15
_LONGEST_STRING = 1 << 20


class VersionNeed(NamedTuple):
    position: int  # of the record, in the file
    library: int  # this and the next are offsets into the string table
    versions: tuple[int, ...]


class Image:
    """The tables that the dynamic loader reads. Only they are read, whatever the size of the file."""

    def __init__(self, read: Read, size: int, label: str, header: Header) -> None:
        self._read = read
        self._label = label
        self.size = size
        self.header = header
        self.segments = [Segment(*row) for row in self._table(layout.SEGMENT, header.phoff, header.phnum)]
        self.sections = [Section(*row) for row in self._table(layout.SECTION, header.shoff, header.shnum)]
        if any(load.offset + load.filesz > self.size for load in self.of_type(layout.PT_LOAD) if load.filesz):
            raise self.damaged("it is cut short")
        self.dynamic: list[tuple[int, int]] = []
        for segment in self.of_type(layout.PT_DYNAMIC)[:1]:
            rows = self._table(layout.DYNAMIC, segment.offset, segment.filesz // layout.DYNAMIC.size)
            self.dynamic = list(takewhile(lambda row: row[0] != layout.DT_NULL, rows))
        self._values = dict(self.dynamic)
        self.strings_position = self._position_of(layout.DT_STRTAB)
        self.strings = self.read(self.strings_position, self._values.get(layout.DT_STRSZ, 0))

    @classmethod
    def parse(cls, read: Read, size: int, label: str) -> Image | None:
        """None for anything but a dynamically linked x86-64 file, such as a GPU code object."""
        start = read(0, min(size, layout.HEADER.size))
        if len(start) < layout.HEADER.size or not start.startswith(layout.IDENT):
            return None
        header = Header(*layout.HEADER.unpack(start))
        if header.machine != layout.EM_X86_64 or header.type not in (layout.ET_EXEC, layout.ET_DYN):
            return None
        image = cls(read, size, label, header)
        return image if image.dynamic else None

    def damaged(self, how: str) -> ElfError:
        return ElfError(f"{self._label} is a damaged ELF file: {how}. Build or download it again.")

    def read(self, position: int, size: int) -> bytes:
        if position + size > self.size:
            raise self.damaged("a table lies past its end")
        return bytes(self._read(position, size))

    def of_type(self, kind: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == kind]

    def string(self, offset: int) -> str:
        end = self.strings.find(b"\0", offset, offset + _LONGEST_STRING) if offset < len(self.strings) else -1
        if end < 0:
            raise self.damaged("a name lies outside its string table")
        return os.fsdecode(self.strings[offset:end])

    def strings_of(self, tag: int) -> list[str]:
        return [self.string(value) for kind, value in self.dynamic if kind == tag]

    def symbols(self) -> Iterator[tuple[Any, ...]]:
        """Name offset, info and section of each dynamic symbol; none when the section table is stripped."""
        for section in self.sections:
            if section.type == layout.SHT_DYNSYM:
                return self._table(layout.SYMBOL, section.offset, section.size // layout.SYMBOL.size)
        return iter(())

    def version_needs(self) -> list[VersionNeed]:
        needs = []
        allowance = _MOST_VERSIONS
        start, length = self._position_of(layout.DT_VERNEED), self._values.get(layout.DT_VERNEEDNUM, 0)
        for position, (count, library, first, _) in self._chain(layout.VERNEED, start, length):
            allowance -= count
            if allowance < 0:
                raise self.damaged("it needs too many symbol versions")
            names = (name for _, (name, _) in self._chain(layout.VERNAUX, position + first, count))
            needs.append(VersionNeed(position, library, tuple(names)))
        return needs

    def version_definitions(self) -> list[int]:
        start, length = self._position_of(layout.DT_VERDEF), self._values.get(layout.DT_VERDEFNUM, 0)
        chain = self._chain(layout.VERDEF, start, length)
        return [next(self._table(layout.WORD, position + first, 1))[0] for position, (first, _) in chain]

    def isa_level(self) -> int:
        """1 for any x86-64 processor, up to 4 for x86-64-v4, as far as the linker has noted it."""
        for note in self.of_type(layout.PT_GNU_PROPERTY)[:1]:
            data = self.read(note.offset, min(note.filesz, layout.PAGE))[layout.PROPERTIES_OFFSET :]
            while len(data) >= layout.PROPERTY.size:
                kind, size = layout.PROPERTY.unpack_from(data)
                data = data[layout.PROPERTY.size :]
                if kind == layout.GNU_PROPERTY_X86_ISA_1_NEEDED:
                    return max(int.from_bytes(data[:4], "little").bit_length(), 1)
                data = data[layout.align_up(size, 8) :]
        return 1

    def _chain(self, record: Struct, position: int, count: int) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Records whose last field is the distance to the next one."""
        for _ in range(min(count, _MOST_VERSIONS)):
            fields = record.unpack(self.read(position, record.size))
            yield position, fields
            if not fields[-1]:
                return
            position += fields[-1]

    def _table(self, record: Struct, position: int, count: int) -> Iterator[tuple[Any, ...]]:
        return record.iter_unpack(self.read(position, record.size * count) if count else b"")

    def _position_of(self, tag: int) -> int:
        """Where in the file the address in a dynamic entry is; 0 when there is no such entry."""
        if tag not in self._values:
            return 0
        for load in self.of_type(layout.PT_LOAD):
            if 0 <= self._values[tag] - load.vaddr < load.filesz:
                return self._values[tag] - load.vaddr + load.offset
        raise self.damaged("a dynamic entry points outside its segments")

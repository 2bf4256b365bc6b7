"""Changing the names and the search path of an ELF file, as patches over the original.

No existing byte moves. An edit that needs no new text is made in place. Any other appends one segment that
holds a copy of the segment table, the string table with the new text at its end, and the dynamic table if
that has outgrown its place.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rocmbundle.elf import layout
from rocmbundle.elf.image import Image
from rocmbundle.elf.layout import PAGE, Segment, align_up
from rocmbundle.model.content import Content, Patch
from rocmbundle.model.errors import ElfError

_SEARCH_TAGS = (layout.DT_RPATH, layout.DT_RUNPATH)
_MOST_SEGMENTS = 0xFFFE
_ADDRESS_SPACE = 1 << 47
# A program is padded by the size of its zero-filled data, which is a few MB in ld.lld.
_LARGEST_PADDING = 1 << 32


@dataclass(frozen=True)
class Edit:
    """The state that a file should have."""

    rpath: tuple[str, ...]  # replaces both DT_RPATH and DT_RUNPATH
    soname: str | None = None  # None keeps it
    renamed: Mapping[str, str] = field(default_factory=dict)  # needed libraries
    dropped: frozenset[str] = frozenset()
    plain_stack: bool = False  # stop asking for an executable stack


class _Strings:
    """A string table that only grows, so that every existing offset stays true."""

    def __init__(self, original: bytes) -> None:
        self.data = bytearray(original)

    def offset_of(self, text: str) -> int:
        encoded = os.fsencode(text) + b"\0"
        if encoded not in self.data:
            self.data += encoded
        return self.data.index(encoded)


def apply_edit(source: Path, edit: Edit, label: str) -> Content:
    """The content of `source` after the edit. It has no patches when the file is already so."""
    with source.open("rb") as file:
        image = Image.parse(file, label)
        if image is None:
            raise ElfError(f"{label} is not a dynamically linked x86-64 file")
        strings = _Strings(image.strings)
        patches = _erase_build_paths(image, strings)
        dynamic = _edit_dynamic(image, strings, edit)
        patches += _edit_version_needs(image, strings, edit)
        segments = _with_plain_stack(image.segments) if edit.plain_stack else image.segments
        old = image.of_type(layout.PT_DYNAMIC)[0]
        table = layout.pack_dynamic(dynamic)
        has_grown = len(strings.data) > len(image.strings) or len(segments) > len(image.segments)
        if has_grown or len(table) > old.filesz:
            patches += _append_tables(image, segments, dynamic, strings)
        else:
            patches += [(old.offset, table), (image.header.phoff, _pack_segments(segments))]
        changes = (
            (position, data)
            for position, data in patches
            if position >= image.size or image.read(position, len(data)) != data
        )
        return Content.of_file(source, tuple(changes))


def _erase_build_paths(image: Image, strings: _Strings) -> list[Patch]:
    """Blank a replaced search path that names folders of the build machine."""
    stale = [
        offset
        for tag, offset in image.dynamic
        if tag in _SEARCH_TAGS and any(entry.startswith("/") for entry in image.string(offset).split(":"))
    ]
    if not stale or not image.sections:
        return []
    # Linkers store a name that ends another only once, so the end of the path may be a symbol's name.
    in_use = {
        *(symbol[0] for symbol in image.symbols()),
        *(value for tag, value in image.dynamic if tag in (layout.DT_NEEDED, layout.DT_SONAME)),
        *(name for need in image.version_needs() for name in need.versions),
        *image.version_definitions(),
    }
    patches = []
    for start in stale:
        end = image.strings.index(b"\0", start)
        if not in_use.isdisjoint(range(image.strings.rfind(b"\0", 0, start) + 1, start)):
            continue  # the path itself is the end of a longer name
        end = min(in_use.intersection(range(start, end)), default=end)
        strings.data[start:end] = bytes(end - start)
        patches.append((image.strings_position + start, bytes(end - start)))
    return patches


def _edit_dynamic(image: Image, strings: _Strings, edit: Edit) -> list[tuple[int, int]]:
    wanted = {layout.DT_RPATH: ":".join(edit.rpath)}
    if edit.soname:
        wanted[layout.DT_SONAME] = edit.soname
    entries = []
    for old_tag, value in image.dynamic:
        tag = layout.DT_RPATH if old_tag in _SEARCH_TAGS else old_tag
        if tag == layout.DT_NEEDED:
            name = image.string(value)
            if name not in edit.dropped:
                entries.append(
                    (tag, strings.offset_of(edit.renamed[name]) if name in edit.renamed else value)
                )
        elif tag == layout.DT_RPATH or tag in wanted:
            if text := wanted.pop(tag, ""):
                entries.append((tag, strings.offset_of(text)))
        else:
            entries.append((tag, value))
    return entries + [(tag, strings.offset_of(text)) for tag, text in wanted.items() if text]


def _edit_version_needs(image: Image, strings: _Strings, edit: Edit) -> list[Patch]:
    """Symbol versions name their library too, and the loader aborts when the two names disagree."""
    return [
        (need.position + layout.VERNEED_FILE_OFFSET, layout.WORD.pack(strings.offset_of(edit.renamed[name])))
        for need in image.version_needs()
        if (name := image.string(need.library)) in edit.renamed
    ]


def _with_plain_stack(segments: list[Segment]) -> list[Segment]:
    if all(segment.type != layout.PT_GNU_STACK for segment in segments):
        return [*segments, layout.PLAIN_STACK]  # on x86-64, saying nothing asks for an executable stack
    return [
        segment._replace(flags=segment.flags & ~layout.PF_X)
        if segment.type == layout.PT_GNU_STACK
        else segment
        for segment in segments
    ]


def _append_tables(
    image: Image, segments: list[Segment], dynamic: list[tuple[int, int]], strings: _Strings
) -> list[Patch]:
    position, address = _free_place(image)
    if len(segments) >= _MOST_SEGMENTS:
        raise image.damaged("it has too many segments")

    def extent(kind: int, start: int, size: int, align: int, flags: int = layout.PF_R) -> Segment:
        place = address + start
        return Segment(kind, flags, position + start, place, place, size, size, align)

    segment_table = extent(layout.PT_PHDR, 0, (len(segments) + 1) * layout.SEGMENT.size, 8)
    text = bytes(strings.data).ljust(align_up(len(strings.data), 8), b"\0")
    string_table = extent(0, segment_table.filesz, len(text), 1)
    updated = {layout.DT_STRTAB: string_table.vaddr, layout.DT_STRSZ: string_table.filesz}
    table = layout.pack_dynamic([(tag, updated.get(tag, value)) for tag, value in dynamic])
    size = segment_table.filesz + len(text)
    # The dynamic table stays if it can: code may reach it through the symbol _DYNAMIC.
    dynamic_table = image.of_type(layout.PT_DYNAMIC)[0]
    flags = layout.PF_R
    if len(table) > dynamic_table.filesz:
        flags |= layout.PF_W  # the loader writes to it
        dynamic_table = extent(layout.PT_DYNAMIC, size, len(table), 8, flags)
        size += len(table)

    moved = {layout.PT_PHDR: segment_table, layout.PT_DYNAMIC: dynamic_table}
    segments = [moved.get(segment.type, segment) for segment in segments]
    last_load = max(index for index, segment in enumerate(segments) if segment.type == layout.PT_LOAD)
    segments.insert(last_load + 1, extent(layout.PT_LOAD, 0, size, PAGE, flags))
    return [
        (0, layout.HEADER.pack(*image.header._replace(phoff=position, phnum=len(segments)))),
        *_move_sections(image, dynamic_table, string_table),
        (position, _pack_segments(segments) + text),
        (dynamic_table.offset, table),
    ]


def _free_place(image: Image) -> tuple[int, int]:
    """A file position and an address past everything. Whole pages, since a shared page would be zeroed."""
    loads = image.of_type(layout.PT_LOAD)
    position = align_up(image.size, PAGE)
    address = align_up(max((load.vaddr + load.memsz for load in loads), default=_ADDRESS_SPACE), PAGE)
    if image.of_type(layout.PT_INTERP) and loads:
        # Linux before 5.18 takes a program's segment table to be at its first address plus e_phoff.
        base = loads[0].vaddr - loads[0].offset
        position = max(position, address - base)
        address = base + position
    if address >= _ADDRESS_SPACE or position - image.size > _LARGEST_PADDING:
        raise image.damaged("its segments leave no room for another")
    return position, address


def _move_sections(image: Image, dynamic_table: Segment, string_table: Segment) -> list[Patch]:
    """Linkers and debuggers go by the section table, so it must agree with the segments."""
    places = {}
    for index, section in enumerate(image.sections):
        if section.type == layout.SHT_DYNAMIC and section.link < len(image.sections):
            places = {index: dynamic_table, section.link: string_table}
    return [
        (
            image.header.shoff + index * layout.SECTION.size,
            layout.SECTION.pack(
                *image.sections[index]._replace(addr=to.vaddr, offset=to.offset, size=to.filesz)
            ),
        )
        for index, to in places.items()
    ]


def _pack_segments(segments: list[Segment]) -> bytes:
    return b"".join(layout.SEGMENT.pack(*segment) for segment in segments)

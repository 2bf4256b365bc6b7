"""Putting edited tables back into an ELF file: where they were, or in one new segment at its end."""

from __future__ import annotations

from rocmbundle.model.content import Patch
from rocmbundle.runtime.elf import layout
from rocmbundle.runtime.elf.image import Image
from rocmbundle.runtime.elf.layout import PAGE, PF_R, PF_W, Segment, align_up

_MOST_SEGMENTS = 0xFFFE
_ADDRESS_SPACE = 1 << 47
# A program may be padded by the size of its zero-filled data, which is a few MB in ld.lld.
_LARGEST_PADDING = 1 << 32


def place_tables(
    image: Image, segments: list[Segment], dynamic: list[tuple[int, int]], strings: bytes
) -> list[Patch]:
    """`strings` starts with the file's own string table."""
    dynamic_place = image.of_type(layout.PT_DYNAMIC)[0]
    table = layout.pack_dynamic(dynamic)
    if (
        len(strings) > len(image.strings)
        or len(segments) > len(image.segments)
        or len(table) > dynamic_place.filesz
    ):
        return _append(image, segments, dynamic, strings.ljust(align_up(len(strings), 8), b"\0"))
    return [(dynamic_place.offset, table), (image.header.phoff, _pack_segments(segments))]


def _append(
    image: Image, segments: list[Segment], dynamic: list[tuple[int, int]], strings: bytes
) -> list[Patch]:
    """The strings always move. The other two tables move only when they must."""
    segments = _without_a_note(segments)
    if len(segments) >= _MOST_SEGMENTS:
        raise image.damaged("it has too many segments")
    segment_table_moves = len(segments) >= len(image.segments)
    position, address = _free_place(image, for_segment_table=segment_table_moves)
    size = 0

    def allot(kind: int, length: int, flags: int = PF_R) -> Segment:
        nonlocal size
        start, size = size, size + length
        return Segment(kind, flags, position + start, address + start, address + start, length, length, 8)

    moved = {}
    header = image.header._replace(phnum=len(segments) + 1)
    if segment_table_moves:
        moved[layout.PT_PHDR] = allot(layout.PT_PHDR, header.phnum * layout.SEGMENT.size)
        header = header._replace(phoff=position)
    strings_place = allot(0, len(strings))
    updated = {layout.DT_STRTAB: strings_place.vaddr, layout.DT_STRSZ: len(strings)}
    table = layout.pack_dynamic([(tag, updated.get(tag, value)) for tag, value in dynamic])
    # Code may reach the dynamic table through the symbol _DYNAMIC, and the loader writes to it.
    dynamic_place = image.of_type(layout.PT_DYNAMIC)[0]
    if len(table) > dynamic_place.filesz:
        moved[layout.PT_DYNAMIC] = dynamic_place = allot(layout.PT_DYNAMIC, len(table), PF_R | PF_W)

    flags = PF_R | PF_W if layout.PT_DYNAMIC in moved else PF_R
    segments = [moved.get(segment.type, segment) for segment in segments]
    last_load = max(index for index, segment in enumerate(segments) if segment.type == layout.PT_LOAD)
    segments.insert(
        last_load + 1, Segment(layout.PT_LOAD, flags, position, address, address, size, size, PAGE)
    )
    return [
        (0, layout.HEADER.pack(*header)),
        (header.phoff, _pack_segments(segments)),
        (strings_place.offset, strings),
        (dynamic_place.offset, table),
        *_move_sections(image, dynamic_place, strings_place),
        *_move_section_names(image, position + size),
    ]


def _without_a_note(segments: list[Segment]) -> list[Segment]:
    """Free a row of the segment table, since binutils' strip ruins a file whose table has moved.

    The note stays in the file, as a section. One that PT_GNU_PROPERTY also covers is given up first.
    """
    properties = {segment.offset for segment in segments if segment.type == layout.PT_GNU_PROPERTY}
    notes = [segment for segment in segments if segment.type == layout.PT_NOTE]
    spare = max(notes, key=lambda note: (note.offset in properties, note.offset), default=None)
    return [segment for segment in segments if segment is not spare]


def _free_place(image: Image, *, for_segment_table: bool) -> tuple[int, int]:
    """A file position and an address past everything. Whole pages, since a shared page would be zeroed."""
    loads = image.of_type(layout.PT_LOAD)
    position = align_up(image.size, PAGE)
    address = align_up(max((load.vaddr + load.memsz for load in loads), default=_ADDRESS_SPACE), PAGE)
    if for_segment_table and image.of_type(layout.PT_INTERP) and loads:
        # Linux before 5.18 takes a program's segment table to be at its first address plus e_phoff.
        base = loads[0].vaddr - loads[0].offset
        position = max(position, address - base)
        address = base + position
    if address >= _ADDRESS_SPACE or position - image.size > _LARGEST_PADDING:
        raise image.damaged("its segments leave no room for another")
    return position, address


def _move_sections(image: Image, dynamic_place: Segment, strings_place: Segment) -> list[Patch]:
    """Linkers and debuggers go by the section table, so it must agree with the segments."""
    places = {}
    for index, section in enumerate(image.sections):
        if section.type == layout.SHT_DYNAMIC and section.link < len(image.sections):
            places = {index: dynamic_place, section.link: strings_place}
    return [
        (
            image.header.shoff + index * layout.SECTION.size,
            layout.SECTION.pack(
                *image.sections[index]._replace(addr=to.vaddr, offset=to.offset, size=to.filesz)
            ),
        )
        for index, to in places.items()
    ]


def _move_section_names(image: Image, position: int) -> list[Patch]:
    """patchelf aborts on a program of fixed address whose last section is one of the dynamic tables."""
    index = image.header.shstrndx
    if image.header.type != layout.ET_EXEC or not 0 < index < len(image.sections):
        return []
    names = image.sections[index]
    return [
        (position, image.read(names.offset, names.size)),
        (
            image.header.shoff + index * layout.SECTION.size,
            layout.SECTION.pack(*names._replace(offset=position)),
        ),
    ]


def _pack_segments(segments: list[Segment]) -> bytes:
    return b"".join(layout.SEGMENT.pack(*segment) for segment in segments)

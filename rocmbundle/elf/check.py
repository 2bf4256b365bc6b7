"""Reading an edited file back, as the dynamic loader will."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

from rocmbundle.runtime.elf import layout
from rocmbundle.runtime.elf.image import Image
from rocmbundle.runtime.elf.layout import Segment


def faults_of_edit(before: Image, after: Image, names: Mapping[int, list[str]]) -> list[str]:
    """`names` are the texts that each tag of the dynamic table should have. Old oddities do not count."""
    faults = [*misalignments(after), *sorted(set(_oddities(after)) - set(_oddities(before)))]
    kept = {load._replace(align=0) for load in after.of_type(layout.PT_LOAD)}
    if any(load._replace(align=0) not in kept for load in before.of_type(layout.PT_LOAD)):
        faults.append("a segment has moved")
    return faults + [
        f"it names {after.strings_of(tag)} in place of {texts}"
        for tag, texts in names.items()
        if after.strings_of(tag) != texts
    ]


def misalignments(image: Image, *, least: bool = False) -> Iterator[str]:
    """glibc before 2.35 holds a segment to the alignment that it states. The `least` is that of a page."""
    for load in image.of_type(layout.PT_LOAD):
        if (load.vaddr - load.offset) % max(layout.PAGE, 0 if least else load.align):
            yield f"its segment at {load.vaddr:#x} is not aligned"


def _oddities(image: Image) -> Iterator[str]:
    loads = image.of_type(layout.PT_LOAD)
    for first, second in pairwise(loads):
        if first.vaddr + first.memsz > second.vaddr:
            yield f"its segment at {first.vaddr:#x} overlaps the next"
    for kind, title in ((layout.PT_DYNAMIC, "dynamic"), (layout.PT_PHDR, "segment")):
        if not all(any(_maps(load, table) for load in loads) for table in image.of_type(kind)):
            yield f"its {title} table is not mapped"
    versioned = {image.string(need.library) for need in image.version_needs()}
    for name in versioned - set(image.strings_of(layout.DT_NEEDED)):
        yield f"it needs symbol versions of {name}, but not that library"


def _maps(load: Segment, table: Segment) -> bool:
    start = table.offset - load.offset
    return start == table.vaddr - load.vaddr and 0 <= start <= load.filesz - table.filesz

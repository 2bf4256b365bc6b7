"""Changing the names and the search path of an ELF file, as patches over the original.

No code or data moves. An edit that needs no new text is made in place; any other appends one segment.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rocmbundle.elf.check import faults_of_edit
from rocmbundle.elf.content import open_image
from rocmbundle.elf.placement import place_tables
from rocmbundle.model.content import Content, Patch
from rocmbundle.model.errors import listing
from rocmbundle.runtime.elf import layout
from rocmbundle.runtime.elf.image import Image
from rocmbundle.runtime.elf.layout import Segment
from rocmbundle.runtime.errors import ElfError

_SEARCH_TAGS = (layout.DT_RPATH, layout.DT_RUNPATH)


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
    with open_image(Content.of_file(source), label) as image:
        if image is None:
            raise ElfError(f"{label} is not a dynamically linked x86-64 file. Build or download it again.")
        strings = _Strings(image.strings)
        patches = _erase_build_paths(image, strings, edit)
        dynamic = _edit_dynamic(image, strings, edit)
        patches += _edit_version_needs(image, strings, edit)
        segments = list(map(_honestly_aligned, image.segments))
        segments = _with_plain_stack(segments) if edit.plain_stack else segments
        patches += place_tables(image, segments, dynamic, bytes(strings.data))
        changes = (
            (position, data)
            for position, data in patches
            if position >= image.size or image.read(position, len(data)) != data
        )
        content = Content.of_file(source, tuple(changes))
        _read_back(image, content, edit, label)
        return content


def _read_back(before: Image, content: Content, edit: Edit, label: str) -> None:
    needed = (name for name in before.strings_of(layout.DT_NEEDED) if name not in edit.dropped)
    names = {
        layout.DT_NEEDED: [edit.renamed.get(name, name) for name in needed],
        layout.DT_SONAME: [edit.soname] if edit.soname else before.strings_of(layout.DT_SONAME),
        layout.DT_RPATH: [":".join(edit.rpath)] if any(edit.rpath) else [],
        layout.DT_RUNPATH: [],
    }
    with open_image(content, f"the edited {label}") as after:
        faults = faults_of_edit(before, after, names) if after else ["it has no dynamic table"]
    if faults:
        raise ElfError(
            f"{label} would not load once it is edited:\n{listing(faults)}\n"
            "If strip or patchelf has changed it, take it as the linker wrote it. Else please report this."
        )


def _honestly_aligned(segment: Segment) -> Segment:
    """patchelf leaves segments that state more than they keep to, which glibc before 2.35 refuses."""
    is_false = segment.type == layout.PT_LOAD and (segment.vaddr - segment.offset) % (segment.align or 1)
    return segment._replace(align=layout.PAGE) if is_false else segment


def _erase_build_paths(image: Image, strings: _Strings, edit: Edit) -> list[Patch]:
    """Blank replaced search paths and needed names that tell of the build machine."""
    gone = edit.renamed.keys() | edit.dropped
    stale = [
        offset
        for tag, offset in image.dynamic
        if (tag in _SEARCH_TAGS or (tag == layout.DT_NEEDED and image.string(offset) in gone))
        and any(entry.startswith("/") for entry in image.string(offset).split(":"))
    ]
    if not stale or not image.sections:
        return []
    # Linkers store a name that ends another only once, so the end of the path may be a symbol's name.
    in_use = {
        *(symbol[0] for symbol in image.symbols()),
        *(value for tag, value in image.dynamic if tag == layout.DT_SONAME),
        *(value for tag, value in image.dynamic if tag == layout.DT_NEEDED and value not in stale),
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

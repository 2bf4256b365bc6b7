"""An empty library that needs another: what stands for a symbolic link in a wheel."""

from __future__ import annotations

import os
import struct

from . import layout
from .layout import Header, Section, Segment

_SEGMENT_COUNT = 3
_DYNAMIC_SIZE = 9 * layout.DYNAMIC.size
_EMPTY_HASH = struct.pack("<4I", 1, 1, 0, 0)  # one bucket and one chain, both empty
_STRINGS_INDEX, _SYMBOLS_INDEX = 4, 2


def make_forwarder(name: str, target: str, folder: str = "$ORIGIN") -> bytes:
    """A library `name` that loads `target` from `folder`. dlsym on it finds the target's symbols."""
    words = [name, target, folder, ".dynamic", ".dynsym", ".hash", ".dynstr"]
    strings = b"\0" + b"".join(os.fsencode(word) + b"\0" for word in words)
    text = {word: strings.index(os.fsencode(word) + b"\0") for word in words}

    # One segment maps the whole file at address 0, so each position is also an address.
    dynamic_at = layout.HEADER.size + _SEGMENT_COUNT * layout.SEGMENT.size
    symbols_at = dynamic_at + _DYNAMIC_SIZE
    hash_at = symbols_at + layout.SYMBOL.size
    strings_at = hash_at + len(_EMPTY_HASH)
    end = layout.align_up(strings_at + len(strings), 8)

    dynamic = [
        (layout.DT_NEEDED, text[target]),
        (layout.DT_SONAME, text[name]),
        (layout.DT_RPATH, text[folder]),
        (layout.DT_HASH, hash_at),
        (layout.DT_STRTAB, strings_at),
        (layout.DT_STRSZ, len(strings)),
        (layout.DT_SYMTAB, symbols_at),
        (layout.DT_SYMENT, layout.SYMBOL.size),
    ]
    writable = layout.PF_R | layout.PF_W
    segments = [
        Segment(layout.PT_LOAD, writable, 0, 0, 0, end, end, layout.PAGE),
        Segment(
            layout.PT_DYNAMIC, writable, dynamic_at, dynamic_at, dynamic_at, _DYNAMIC_SIZE, _DYNAMIC_SIZE, 8
        ),
        layout.PLAIN_STACK,
    ]

    def section(title: str, kind: int, start: int, stop: int, link: int, entry_size: int) -> Section:
        first_global = int(kind == layout.SHT_DYNSYM)
        flags = layout.SHF_ALLOC | layout.SHF_WRITE
        return Section(
            text[title], kind, flags, start, start, stop - start, link, first_global, 8, entry_size
        )

    # The loader reads no sections, but auditwheel and readelf do.
    sections = [
        Section(*bytes(10)),
        section(".dynamic", layout.SHT_DYNAMIC, dynamic_at, symbols_at, _STRINGS_INDEX, layout.DYNAMIC.size),
        section(".dynsym", layout.SHT_DYNSYM, symbols_at, hash_at, _STRINGS_INDEX, layout.SYMBOL.size),
        section(".hash", layout.SHT_HASH, hash_at, strings_at, _SYMBOLS_INDEX, layout.WORD.size),
        section(".dynstr", layout.SHT_STRTAB, strings_at, strings_at + len(strings), 0, 0),
    ]
    header = Header(
        ident=layout.IDENT,
        type=layout.ET_DYN,
        machine=layout.EM_X86_64,
        version=1,
        entry=0,
        phoff=layout.HEADER.size,
        shoff=end,
        flags=0,
        ehsize=layout.HEADER.size,
        phentsize=layout.SEGMENT.size,
        phnum=len(segments),
        shentsize=layout.SECTION.size,
        shnum=len(sections),
        shstrndx=_STRINGS_INDEX,
    )
    mapped = [
        layout.HEADER.pack(*header),
        *(layout.SEGMENT.pack(*segment) for segment in segments),
        layout.pack_dynamic(dynamic),
        bytes(layout.SYMBOL.size),
        _EMPTY_HASH,
        strings,
    ]
    return b"".join(mapped).ljust(end, b"\0") + b"".join(layout.SECTION.pack(*each) for each in sections)

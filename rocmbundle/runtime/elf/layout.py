"""The records of a 64-bit little-endian ELF file, named as in the specification."""

from __future__ import annotations

from struct import Struct

from .records import NamedTuple

MAGIC = b"\x7fELF"
IDENT = MAGIC + bytes([2, 1, 1])  # 64-bit, little-endian, version 1
PAGE = 0x1000
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
EM_X86_64, EM_AMDGPU = 62, 224
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR = 1, 2, 3, 4, 6
PT_GNU_STACK, PT_GNU_PROPERTY = 0x6474E551, 0x6474E553
PF_X, PF_W, PF_R = 1, 2, 4
SHT_SYMTAB, SHT_STRTAB, SHT_HASH, SHT_DYNAMIC, SHT_NOBITS, SHT_DYNSYM = 2, 3, 5, 6, 8, 11
SHF_WRITE, SHF_ALLOC = 1, 2
DT_NULL, DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT = 0, 1, 4, 5, 6, 10, 11
DT_SONAME, DT_RPATH, DT_RUNPATH = 14, 15, 29
DT_VERDEF, DT_VERDEFNUM, DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFFFC, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
STB_WEAK = 2
GNU_PROPERTY_X86_ISA_1_NEEDED = 0xC0008002

HEADER = Struct("<16sHHIQQQIHHHHHH")
SEGMENT = Struct("<IIQQQQQQ")
SECTION = Struct("<IIQQQQIIQQ")
DYNAMIC = Struct("<qQ")  # tag, value
SYMBOL = Struct("<IBxH16x")  # name, info, section
VERNEED = Struct("<2xHIII")  # count, file, first aux, next
VERNEED_FILE_OFFSET = 4
VERNAUX = Struct("<8xII")  # name, next
VERDEF = Struct("<12xII")  # first aux, next
WORD = Struct("<I")
PROPERTY = Struct("<II")  # type, size
PROPERTIES_OFFSET = 16  # in their note


class Header(NamedTuple):
    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    phoff: int
    shoff: int
    flags: int
    ehsize: int
    phentsize: int
    phnum: int
    shentsize: int
    shnum: int
    shstrndx: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    vaddr: int
    paddr: int
    filesz: int
    memsz: int
    align: int


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    addr: int
    offset: int
    size: int
    link: int
    info: int
    addralign: int
    entsize: int


PLAIN_STACK = Segment(PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 16)


def pack_dynamic(entries: list[tuple[int, int]]) -> bytes:
    return b"".join(DYNAMIC.pack(*entry) for entry in [*entries, (DT_NULL, 0)])


def align_up(value: int, alignment: int) -> int:
    return value + -value % alignment

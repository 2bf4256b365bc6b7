"""What an ELF file needs and provides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rocmbundle.elf.content import open_image
from rocmbundle.model.content import Content
from rocmbundle.runtime.elf import layout
from rocmbundle.runtime.elf.image import Image


@dataclass(frozen=True)
class Elf:
    """The dynamic-linking facts of a library or program."""

    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    runpath: tuple[str, ...]
    needed_versions: Mapping[str, frozenset[str]]  # by library
    defined_versions: frozenset[str]
    undefined_symbols: frozenset[str]
    is_program: bool
    isa_level: int

    @property
    def search_path(self) -> tuple[str, ...]:
        """The loader ignores DT_RPATH when there is a DT_RUNPATH."""
        return self.runpath or self.rpath

    def lacking_versions(self, versions: frozenset[str]) -> list[str]:
        """Those that this library does not define. One with no versions at all satisfies the loader."""
        return sorted(versions - self.defined_versions) if self.defined_versions else []


def read_elf(path: Path, label: str | None = None) -> Elf | None:
    """None for a file that is not dynamically linked x86-64 code. Raises ElfError for a damaged one."""
    with open_image(Content.of_file(path), label or str(path)) as image:
        if image is None:
            return None
        return Elf(
            soname=next(iter(image.strings_of(layout.DT_SONAME)), None),
            needed=tuple(image.strings_of(layout.DT_NEEDED)),
            rpath=_entries(image, layout.DT_RPATH),
            runpath=_entries(image, layout.DT_RUNPATH),
            needed_versions={
                image.string(need.library): frozenset(map(image.string, need.versions))
                for need in image.version_needs()
            },
            defined_versions=frozenset(map(image.string, image.version_definitions())),
            undefined_symbols=frozenset(
                image.string(name)
                for name, info, section in image.symbols()
                if not section and name and info >> 4 != layout.STB_WEAK
            ),
            is_program=bool(image.of_type(layout.PT_INTERP)),
            isa_level=image.isa_level(),
        )


def _entries(image: Image, tag: int) -> tuple[str, ...]:
    return tuple(entry for text in image.strings_of(tag) for entry in text.split(":"))

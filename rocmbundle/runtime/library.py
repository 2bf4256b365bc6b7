"""What a library's file says of it, with no loading."""

from __future__ import annotations

import os

from .errors import ElfError


class Library:
    """A file that is not a readable library has no SONAME."""

    def __init__(self, path: str) -> None:
        from .elf import layout
        from .elf.image import Image

        self.path = path
        self.soname: str | None = None
        self.needed: list[str] = []
        self.versions: set[str] = set()
        self.folders = [os.path.dirname(path)]  # and those that it searches
        self.prefers_neighbours = False  # to what $LD_LIBRARY_PATH has
        try:
            with open(path, "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                image = Image.parse(lambda start, count: os.pread(file.fileno(), count, start), size, path)
                if image is None:
                    return
                self.needed = image.strings_of(layout.DT_NEEDED)
                self.versions = set(map(image.string, image.version_definitions()))
                runpath = image.strings_of(layout.DT_RUNPATH)
                entries = ":".join(runpath or image.strings_of(layout.DT_RPATH))
                self.soname = next(iter(image.strings_of(layout.DT_SONAME)), os.path.basename(path))
        except (OSError, ElfError):
            return
        for entry in entries.replace("${ORIGIN}", "$ORIGIN").split(":"):
            if os.path.isabs(folder := entry.replace("$ORIGIN", self.folders[0])):
                self.folders.append(os.path.normpath(folder))
        self.prefers_neighbours = not runpath and self.folders[1:2] == self.folders[:1]


def bare_name(name: str) -> str:
    """libamdhip64.so for amdhip64 or libamdhip64.so.6."""
    stem = os.path.basename(name).partition(".so")[0]
    return f"{stem}.so" if stem.startswith("lib") else f"lib{stem}.so"

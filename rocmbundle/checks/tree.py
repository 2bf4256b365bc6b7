"""The binaries of an unpacked wheel or a folder, and how they find each other."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection, Iterator
from pathlib import Path

from rocmbundle.bundle.closure import Binary, public_name
from rocmbundle.bundle.linkage import is_libpython, matches
from rocmbundle.bundle.relocation import searched_folders
from rocmbundle.elf.reader import read_elf
from rocmbundle.model.manifests import catalogue, short_name
from rocmbundle.model.manylinux import stays_on_host
from rocmbundle.model.package import Found
from rocmbundle.runtime.errors import ElfError


class Tree:
    """Paths are relative to its folder. A link counts as a name of the file that it leads to."""

    def __init__(self, folder: Path, exclude: Collection[str]) -> None:
        self.folder = folder.resolve()
        self.files = sorted(
            os.path.relpath(f"{parent}/{name}", self.folder)
            for parent, _, names in os.walk(self.folder)
            for name in names
        )
        self.binaries: dict[str, Binary] = {}
        self.damage: list[str] = []
        self._exclude = exclude
        for path in self.files:
            source = self.folder / path
            try:
                if source.is_file() and not source.is_symlink() and (elf := read_elf(source, path)):
                    self.binaries[path] = Binary(path, path, Found(source), elf)
            except ElfError as error:
                self.damage.append(str(error))
        self._inherited: dict[str, list[str]] = {path: [] for path in self.binaries}
        self._hand_down_search_paths()

    def provider(self, binary: Binary, name: str) -> Binary | None:
        """What the loader would take from the tree for that needed name."""
        for folder in self.searched_by(binary):
            real = os.path.realpath(self.folder / folder / name)
            if found := self.binaries.get(os.path.relpath(real, self.folder)):
                return found
        return None

    def providers(self, binary: Binary) -> list[Binary]:
        return [found for name in binary.elf.needed if (found := self.provider(binary, name))]

    def searched_by(self, binary: Binary) -> list[str]:
        return searched_folders(binary) + ([] if binary.elf.runpath else self._inherited[binary.path])

    def is_excluded(self, name: str) -> bool:
        return any(matches(name, pattern) for pattern in self._exclude)

    def missing(self, binary: Binary) -> list[str]:
        return [
            name
            for name in binary.elf.needed
            if not (
                stays_on_host(name)
                or is_libpython(name)
                or self.is_excluded(name)
                or self.provider(binary, name)
            )
        ]

    def closure(self, binary: Binary) -> list[Binary]:
        reached = {binary.path: binary}
        pending = [binary]
        while pending:
            new = {each.path: each for each in self.providers(pending.pop()) if each.path not in reached}
            reached |= new
            pending += new.values()
        return list(reached.values())

    def rocm(self, *names: str) -> Iterator[Binary]:
        """ROCm's libraries, or those with these short names. Forwarders are left out."""
        for binary in self.binaries.values():
            name = rocm_name(binary)
            is_forwarder = name in [short_name(each) for each in binary.elf.needed]
            if name and not is_forwarder and (name in names or not names):
                yield binary

    def named(self, ending: str) -> list[str]:
        return [path for path in self.files if f"/{path}".endswith(f"/{ending}")]

    def _hand_down_search_paths(self) -> None:
        """A DT_RPATH also serves the libraries that it leads to."""
        pending = list(self.binaries.values())
        while pending:
            binary = pending.pop()
            folders = self._inherited[binary.path] if binary.elf.runpath else self.searched_by(binary)
            for needed in self.providers(binary):
                if new := [
                    each for each in dict.fromkeys(folders) if each not in self._inherited[needed.path]
                ]:
                    self._inherited[needed.path] += new
                    pending.append(needed)


def rocm_name(binary: Binary) -> str | None:
    """amdhip64 for HIP, whatever hash is in its name."""
    name = public_name(posixpath.basename(binary.elf.soname or binary.name))
    return short_name(name) if catalogue().is_part_of_rocm(name) else None

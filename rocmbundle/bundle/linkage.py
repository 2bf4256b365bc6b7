"""What a wheel's own binaries link to, and the edits that make them find it in the wheel."""

from __future__ import annotations

import logging
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from rocmbundle.bundle.closure import Binary, Need, follow_needs, private_library
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.plan import PlannedFile
from rocmbundle.bundle.relocation import relocate, searched_folders
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.manylinux import stays_on_host

log = logging.getLogger(__name__)

# An extension gets Python's symbols from the interpreter, and many interpreters have no such library.
_LIBPYTHON = re.compile(r"libpython\d[\d.]*\w*\.so[\d.]*")
_REMEDY = (
    "Add the folder of each to $LD_LIBRARY_PATH, or leave it to your users' machines "
    "(or to another wheel) with --exclude NAME."
)


class Linkage:
    """The closure of a wheel's binaries, up to where ROCm begins. Paths are as installed.

    Libraries that are neither ROCm's nor allowed by manylinux are grafted into `graft_folder`.
    """

    def __init__(
        self, members: Sequence[Binary], graft_folder: str, exclude: Collection[str], host: Host
    ) -> None:
        self._members = members
        self._graft_folder = graft_folder
        self._exclude = exclude
        self._host = host
        self._member_paths = {member.path for member in members}
        self._by_name = {member.name: member.path for member in reversed(members)}
        self._sonames = {member.elf.soname for member in members}
        self._grafts = follow_needs(members, self._locate, self._is_settled, _REMEDY)

        needs = [Need(name, each) for each in (*members, *self._grafts.values()) for name in each.elf.needed]
        self.excluded = {need.name for need in needs if self._is_excluded(need.name)}
        self.rocm_needs = [
            need for need in needs if catalogue().is_rocm(need.name) and need.name not in self.excluded
        ]
        for pattern in exclude:
            if not any(_matches(name, pattern) for name in self.excluded):
                log.warning("--exclude %s matches no library that the wheel needs", pattern)

    def relink(self, rocm_paths: Mapping[str, str]) -> dict[str, PlannedFile]:
        """The grafted libraries, and those members that have to change."""
        outside = {**{name: graft.path for name, graft in self._grafts.items()}, **rocm_paths}
        files = {}
        for binary in (*self._members, *self._grafts.values()):
            is_member = binary.path in self._member_paths
            kept = searched_folders(binary) if is_member else []
            providers = {**self._unreached_members(binary, kept), **outside}
            dropped = (
                frozenset() if binary.elf.is_program else frozenset(filter(_is_libpython, binary.elf.needed))
            )
            if is_member and not dropped and providers.keys().isdisjoint(binary.elf.needed):
                continue
            soname = None if is_member else binary.name
            content = relocate(binary, providers, also_search=kept, soname=soname, dropped=dropped)
            files[binary.path] = PlannedFile(content, elf=binary.elf)
        return files

    def _unreached_members(self, binary: Binary, searched: list[str]) -> dict[str, str]:
        """Libraries of the wheel that the binary found through a path of the build machine, or not at all."""
        return {
            name: self._by_name[file_name]
            for name in binary.elf.needed
            if (file_name := posixpath.basename(name)) in self._by_name
            and not (stays_on_host(name) or name in self.excluded)
            and not any(posixpath.join(folder, name) in self._member_paths for folder in searched)
        }

    def _is_excluded(self, name: str) -> bool:
        return any(_matches(name, pattern) for pattern in self._exclude)

    def _is_settled(self, name: str) -> bool:
        return (
            stays_on_host(name)
            or posixpath.basename(name) in self._by_name
            or name in self._sonames
            or _is_libpython(name)
            or catalogue().is_rocm(name)
            or self._is_excluded(name)
        )

    def _locate(self, needs: list[Need]) -> dict[str, Binary | str]:
        found = self._host.find(needs)
        answers: dict[str, Binary | str] = {}
        for need in needs:
            if catalogue().is_uncovered(need.name):
                answers[need.name] = (
                    "a ROCm library that rocmbundle cannot bundle, so it can only be excluded"
                )
            elif need.name in found:
                answers[need.name] = private_library(need, found[need.name], self._graft_folder)
            else:
                answers[need.name] = self._host.miss
        return answers


def _is_libpython(name: str) -> bool:
    return bool(_LIBPYTHON.fullmatch(posixpath.basename(name)))


def _matches(name: str, pattern: str) -> bool:
    """librocblas.so also stands for librocblas.so.4."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")

"""What a wheel's own binaries link to, and the edits that make them find it in the wheel."""

from __future__ import annotations

import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from rocmbundle.bundle.closure import Binary, Need, follow_needs, private_library
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.plan import PlannedFile
from rocmbundle.bundle.relocation import leads_out, relocate, searched_folders
from rocmbundle.model.errors import MissingLibraryError
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.manylinux import stays_on_host

log = logging.getLogger(__name__)

# An extension gets Python's symbols from the interpreter, and many interpreters have no such library.
_LIBPYTHON = re.compile(r"libpython\d[\d.]*\w*\.so[\d.]*")
_REMEDY = (
    "--exclude NAME leaves a library to your users' machines, or to another wheel. "
    "To vendor one that is not ROCm's, add its folder to $LD_LIBRARY_PATH."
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
        self._by_name = defaultdict(list)
        for member in members:
            for name in {member.name, member.elf.soname}:
                self._by_name[name].append(member.path)
        self._grafts = follow_needs(members, self._locate, self._is_settled, _REMEDY)

        needs = [need for binary in (*members, *self._grafts.values()) for need in binary.needs()]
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
            providers = self._unreached_members(binary)
            for need in binary.needs():
                if need.name in outside and not self._members_for(need):
                    providers[need.name] = outside[need.name]
            dropped = (
                frozenset() if binary.elf.is_program else frozenset(filter(_is_libpython, binary.elf.needed))
            )
            if is_member and not (dropped or providers):
                continue
            soname = None if is_member else binary.name
            kept = self._kept_folders(binary) if is_member else []
            content = relocate(binary, providers, also_search=kept, soname=soname, dropped=dropped)
            files[binary.path] = PlannedFile(content, elf=binary.elf)
        return files

    def _unreached_members(self, binary: Binary) -> dict[str, str]:
        """Libraries of the wheel that the binary found through a path of the build machine, or not at all."""
        folders = searched_folders(binary) if binary.path in self._member_paths else []
        return {
            need.name: _nearest(need, candidates)
            for need in binary.needs()
            if (candidates := self._members_for(need))
            and not (stays_on_host(need.name) or need.name in self.excluded)
            and self._member_paths.isdisjoint(
                posixpath.normpath(f"{folder}/{need.name}") for folder in folders
            )
        }

    def _members_for(self, need: Need) -> list[str]:
        return [
            path for path in self._by_name.get(posixpath.basename(need.name), ()) if path != need.needer.path
        ]

    def _kept_folders(self, binary: Binary) -> list[str]:
        """What stays of a member's search path. Only an excluded library is sought outside the wheel."""
        excluded = sorted(self.excluded.intersection(binary.elf.needed))
        absolute = [entry for entry in binary.elf.search_path if entry.startswith("/")]
        if excluded and absolute:
            log.warning(
                "%s no longer searches %s. It finds %s only if that is loaded first or on the library path.",
                binary.label,
                ":".join(absolute),
                ", ".join(excluded),
            )
        return [folder for folder in searched_folders(binary) if excluded or not leads_out(folder)]

    def _is_excluded(self, name: str) -> bool:
        return any(_matches(name, pattern) for pattern in self._exclude)

    def _is_settled(self, need: Need) -> bool:
        tests = (stays_on_host, _is_libpython, catalogue().is_rocm, self._is_excluded)
        return bool(self._members_for(need)) or any(test(need.name) for test in tests)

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


def _nearest(need: Need, paths: list[str]) -> str:
    """Of several members with the name, as in a build for each GPU, the one in the needer's own subtree."""
    nearness = {path: len(posixpath.commonpath([path, need.needer.path])) for path in paths}
    nearest = [path for path in paths if nearness[path] == max(nearness.values())]
    if len(nearest) > 1:
        raise MissingLibraryError(
            f"{need.needer.label} needs {need.name}, which could be {' or '.join(nearest)}.\n"
            "Link it with a search path that starts with $ORIGIN and leads to the right one."
        )
    return nearest[0]


def _is_libpython(name: str) -> bool:
    return bool(_LIBPYTHON.fullmatch(posixpath.basename(name)))


def _matches(name: str, pattern: str) -> bool:
    """librocblas.so also stands for librocblas.so.4."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")

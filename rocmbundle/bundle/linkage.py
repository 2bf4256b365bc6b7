"""What a wheel's own binaries link to, and the edits that make them find it in the wheel."""

from __future__ import annotations

import filecmp
import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from rocmbundle.bundle.closure import Binary, Need, follow_needs, private_library
from rocmbundle.bundle.credits import credit
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.planned_file import PlannedFile
from rocmbundle.bundle.relocation import leads_out, relocate, searched_folders
from rocmbundle.model.errors import MissingLibraryError
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.manylinux import stays_on_host
from rocmbundle.model.package import Found

log = logging.getLogger(__name__)

# An extension gets Python's symbols from the interpreter, and many interpreters have no such library.
_LIBPYTHON = re.compile(r"libpython\d[\d.]*\w*\.so[\d.]*")
_REMEDY = (
    "--exclude NAME leaves a library to your users' machines, or to another wheel. "
    "To vendor one that is not ROCm's, add its folder to $LD_LIBRARY_PATH."
)


@dataclass(frozen=True)
class Relinked:
    file: PlannedFile
    needs_site_packages: bool  # whether it finds libraries by a path relative to that
    needs_elsewhere: bool  # whether it needs a member that is installed outside of that


class Linkage:
    """The closure of a wheel's binaries, up to where ROCm begins. Paths are as installed.

    The members in `elsewhere` land outside site-packages, where only the installer knows. Libraries that are
    neither ROCm's nor allowed by manylinux are grafted into `graft_folder`.
    """

    def __init__(
        self,
        members: Sequence[Binary],
        elsewhere: Collection[str],
        graft_folder: str,
        exclude: Collection[str],
        host: Host,
    ) -> None:
        self._elsewhere = elsewhere
        self._graft_folder = graft_folder
        self._exclude = exclude
        self._host = host
        self._member_paths = {member.path for member in members}
        self._by_name = defaultdict(list)
        for member in members:
            for name in {member.name, member.elf.soname}:
                self._by_name[name].append(member.path)
        self._exclusions: dict[str, set[str]] = {}  # the patterns that match each needed name
        # A DT_RPATH also serves the libraries that it leads to, those of the wheel included.
        self._lenders = [each for each in members if any(entry.startswith("/") for entry in each.elf.rpath)]
        self._grafts = follow_needs(members, self._locate, self._is_settled, _REMEDY)

        needs = [need for binary in (*members, *self._grafts.values()) for need in binary.needs()]
        self._check_one_file_each(needs)
        self.excluded = {name for name, patterns in self._exclusions.items() if patterns}
        self.rocm_needs = [
            need
            for need in needs
            if catalogue().is_rocm(need.name) and not (need.name in self.excluded or self._members_for(need))
        ]
        for pattern in sorted(set(exclude).difference(*self._exclusions.values())):
            log.warning(
                "--exclude %s matches no library that the wheel needs. What ROCm needs cannot be excluded.",
                pattern,
            )

    def grafts(
        self, rocm_paths: Mapping[str, str], strip: Callable[[Path, str], Path]
    ) -> dict[str, PlannedFile]:
        """The grafted libraries and their licences."""
        files = {}
        for graft in self._grafts.values():
            source = graft.found.source
            stripped = replace(graft, found=Found(strip(source, graft.label)))
            providers = self._providers(graft, rocm_paths)
            content = relocate(stripped, providers, soname=graft.name, dropped=_libpython(graft))
            files[graft.path] = PlannedFile(content, graft.reason, source, elf=graft.elf)
        names = {graft.path: graft.label for graft in self._grafts.values()}
        return credit(files, names, {}, f"{self._graft_folder}/licenses")

    def relinked(self, member: Binary, rocm_paths: Mapping[str, str]) -> Relinked | None:
        """None if it can stay as it is."""
        providers, dropped = self._providers(member, rocm_paths), _libpython(member)
        excluded = [name for name in member.elf.needed if name in self.excluded or is_libpython(name)]
        excluded = [name for name in excluded if name not in dropped]
        absolute = [entry for entry in member.elf.search_path if entry.startswith("/")]
        if not (providers or dropped or (absolute and not excluded)):
            return None
        if excluded and absolute:
            log.warning(
                "%s no longer searches %s. It finds %s only if that is loaded first or on the library path.",
                member.label,
                ":".join(absolute),
                ", ".join(excluded),
            )
        needs_elsewhere = any(
            path in self._elsewhere for need in member.needs() for path in self._members_for(need)
        )
        looks_outside = excluded or needs_elsewhere or not providers
        kept = [folder for folder in searched_folders(member) if looks_outside or not leads_out(folder)]
        content = relocate(member, providers, also_search=kept, dropped=dropped)
        reason = (
            "links to the wheel's libraries" if providers else "loses libpython or a path of this machine"
        )
        return Relinked(PlannedFile(content, reason, elf=member.elf), bool(providers), needs_elsewhere)

    def _providers(self, binary: Binary, rocm_paths: Mapping[str, str]) -> dict[str, str]:
        """What it found through a path of the build machine or not at all, and will find in the wheel."""
        is_placed = binary.path in self._member_paths and binary.path not in self._elsewhere
        folders = searched_folders(binary) if is_placed else []
        providers = {}
        for need in binary.needs():
            if stays_on_host(need.name) or need.name in self.excluded:
                continue
            if candidates := self._members_for(need):
                searched = (posixpath.normpath(f"{folder}/{need.name}") for folder in folders)
                if candidates[0] not in self._elsewhere and self._member_paths.isdisjoint(searched):
                    providers[need.name] = _nearest(need, candidates)
            elif need.name in self._grafts:
                providers[need.name] = self._grafts[need.name].path
            elif need.name in rocm_paths:
                providers[need.name] = rocm_paths[need.name]
        return providers

    def _members_for(self, need: Need) -> list[str]:
        """Those on the needer's side of site-packages, if any, and of these those with that file name."""
        name, needer = posixpath.basename(need.name), need.needer.path
        paths = [path for path in self._by_name.get(name, ()) if path != needer]
        same_side = [path for path in paths if (path in self._elsewhere) == (needer in self._elsewhere)]
        if same_side or not (needer in self._elsewhere or any(map(leads_out, searched_folders(need.needer)))):
            paths = same_side
        return [path for path in paths if f"/{path}".endswith(f"/{name}")] or paths

    def _is_excluded(self, need: Need) -> bool:
        """By its name or, like auditwheel, by the real path that this machine has for it."""
        if need.name not in self._exclusions:
            is_sought = self._exclude and not (stays_on_host(need.name) or self._members_for(need))
            found = self._host.find([need]).values() if is_sought else ()
            names = [need.name, *(os.path.realpath(library.source) for library in found)]
            self._exclusions[need.name] = {
                pattern for pattern in self._exclude if any(matches(name, pattern) for name in names)
            }
        return bool(self._exclusions[need.name])

    def _is_settled(self, need: Need) -> bool:
        tests = (stays_on_host, is_libpython, catalogue().is_rocm)
        return (
            self._is_excluded(need) or bool(self._members_for(need)) or any(test(need.name) for test in tests)
        )

    def _check_one_file_each(self, needs: list[Need]) -> None:
        """One name is one library in a process, so two files behind it cannot both be right."""
        by_search = {(need.name, need.needer.elf.search_path, need.needer.origin): need for need in needs}
        for need in by_search.values():
            if (graft := self._grafts.get(need.name)) and not self._is_settled(need):
                other = self._host.find([need]).get(need.name, graft.found).source
                if not (other.samefile(graft.found.source) or filecmp.cmp(other, graft.found.source, False)):
                    raise MissingLibraryError(
                        f"{need.name} is {graft.found.source} as {graft.reason}, but {other} for "
                        f"{need.needer.label}.\nLink both to one of them, or give the two different SONAMEs."
                    )

    def _locate(self, needs: list[Need]) -> dict[str, Binary | str]:
        found = self._host.find(needs)
        for lender in self._lenders:
            lacking = [need for need in needs if need.name not in found and not need.needer.elf.runpath]
            found |= self._host.find([Need(need.name, lender) for need in lacking])
        answers: dict[str, Binary | str] = {}
        for need in needs:
            if reason := catalogue().why_not_bundled(need.name):
                answers[need.name] = f"{reason}, so it can only be excluded"
            elif need.name in found:
                answers[need.name] = private_library(need, found[need.name], self._graft_folder)
            else:
                answers[need.name] = self._host.miss
        return answers


def _libpython(binary: Binary) -> frozenset[str]:
    return frozenset() if binary.elf.is_program else frozenset(filter(is_libpython, binary.elf.needed))


def _nearest(need: Need, paths: list[str]) -> str:
    """Of several members with the name, as in a build for each GPU, the one in the needer's own subtree."""
    folder = need.needer.path
    nearest: list[str] = []
    while not nearest:
        folder = posixpath.dirname(folder)
        nearest = [path for path in paths if path.startswith(f"{folder}/") or not folder]
    if len(nearest) > 1:
        raise MissingLibraryError(
            f"{need.needer.label} needs {need.name}, which could be {' or '.join(nearest)}.\n"
            "Link it with a search path that starts with $ORIGIN and leads to the right one."
        )
    return nearest[0]


def is_libpython(name: str) -> bool:
    return bool(_LIBPYTHON.fullmatch(posixpath.basename(name)))


def matches(name: str, pattern: str) -> bool:
    """librocblas.so also stands for librocblas.so.4."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")

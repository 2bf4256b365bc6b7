"""Where the files of a bundle come from."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rocmbundle.bundle.closure import Need, public_name
from rocmbundle.bundle.credits import library_prefixes
from rocmbundle.model.content import Digest
from rocmbundle.model.manifests import Component, catalogue
from rocmbundle.model.package import Found, Member, Package
from rocmbundle.model.purl import Purl
from rocmbundle.model.sources import system
from rocmbundle.runtime import Root
from rocmbundle.runtime.root import LIBRARY_FOLDERS

_PRIVATE_LIBRARY_FOLDERS = ("llvm/lib", "lib/llvm/lib", "lib/rocm_sysdeps/lib", "lib/host-math/lib")


@dataclass(frozen=True)
class SystemLibraries:
    """The source of what ROCm needs and its root lacks."""

    kind: str  # repo or host
    find: Callable[[list[Need]], Mapping[str, Found]]
    miss: str  # why a library that it does not find is missing


@dataclass(frozen=True)
class Supply:
    """A root, what is known of its origin, and where its system libraries are."""

    root: Root
    system: SystemLibraries
    distro: str | None = None
    owners: Mapping[str, Package] = field(default_factory=dict)  # by path in the root
    digests: Mapping[str, Digest] = field(default_factory=dict)  # likewise, when the root is a bundle
    purls: Mapping[str, Purl] = field(default_factory=dict)  # likewise
    members: Mapping[str, Member] = field(default_factory=dict)  # likewise, when it is a download
    packages: Sequence[Package] = ()  # all that were downloaded for the root
    signatures_checked: bool = True  # of every package that has a part in it

    def take(self, path: str | Path) -> Found:
        return Found(Path(path), self.owners.get(str(path).removeprefix(f"{self.root.folder}/")))

    def unread_data(self, component: Component) -> Iterator[tuple[str, Found]]:
        """What a download has of that, by path. It is not laid out in the root."""
        folders = component.data_folders
        for path, member in self.members.items() if folders else ():
            if member.span and path.startswith(folders):
                yield path, Found(member.source, self.owners[path], span=member.span)

    def find_foreign(self, needs: list[Need]) -> dict[str, Found]:
        """Libraries that are not ROCm's: from the root when it has them, as a bundle or conda does."""
        found = {need.name: library for need in needs if (library := self._in_root(need.name))}
        if others := [need for need in needs if need.name not in found]:
            found.update(self.system.find(others))
        return {name: _with_data(name, library) for name, library in found.items()}

    def _in_root(self, name: str) -> Found | None:
        paths = (self.root.path / folder / name for folder in (*LIBRARY_FOLDERS, *_PRIVATE_LIBRARY_FOLDERS))
        path = next(filter(os.path.isfile, paths), None)
        if path is None:
            return None
        found = self.take(path)
        if found.package is None or found.package.repository != "os":
            return found
        companions = {
            each: self.take(self.root.path / each)
            for each, owner in self.owners.items()
            if each.startswith("share/") and system().accompanies(owner.name, found.package.name)
        }
        return replace(found, companions=companions)


def _with_data(name: str, library: Found) -> Found:
    """For a library that came out of no package, look for its data in the prefix that it lies in."""
    if library.package:
        return library
    companions = {
        path: Found(prefix / path)
        for path in catalogue().system_data.get(public_name(name), ())
        for prefix in reversed(library_prefixes(library.source))
        if os.path.isfile(prefix / path)
    }
    return replace(library, companions=companions)

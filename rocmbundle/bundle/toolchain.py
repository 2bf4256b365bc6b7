"""The part of a bundle that serves builds: the compiler and CMake's files, laid out as in their packages."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocmbundle.bundle.closure import Binary
from rocmbundle.bundle.supply import Supply
from rocmbundle.elf.reader import read_elf
from rocmbundle.model.manifests import Component, matcher


@dataclass
class Toolchain:
    """By path in the bundle."""

    programs: list[Binary] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)


def plan_toolchain(supply: Supply, components: Sequence[Component], placed: Mapping[str, Path]) -> Toolchain:
    """`placed` is what the bundle holds anyway, with the file of the root that each comes from.

    Those get a link under each name that they had, since CMake's files name them so.
    """
    toolchain = Toolchain()
    if not any(component.tree for component in components):
        return toolchain
    is_in_tree = matcher(glob for component in components for glob in component.tree)
    members = {name: member for name, member in supply.members.items() if not member.span}
    names = {path: os.path.relpath(source, supply.root.folder) for path, source in placed.items()}
    origins = {path: members[name] for path, name in names.items() if name in members}
    by_rank = sorted(origins, key=lambda path: (origins[path].is_alias, path), reverse=True)
    homes = {origins[path].source: path for path in by_rank}
    # A file's own name comes before its aliases, so that a program keeps its real path.
    for name in sorted(members.keys() - placed.keys(), key=lambda name: (members[name].is_alias, name)):
        member = members[name]
        if member.source in homes:
            toolchain.links[name] = _way(name, homes[member.source])
        elif is_in_tree(name):
            homes[member.source] = name
            source = supply.root.path / name
            if member.executable and (elf := read_elf(source, name)):
                label = posixpath.basename(name)
                toolchain.programs.append(Binary(name, label, supply.take(source), elf, source.parent))
            else:
                toolchain.files.append(name)
    paths = [*homes.values(), *toolchain.links]
    for component in components:
        for folder, glob in component.shortcuts.items():
            for target in filter(matcher([glob]), paths):
                if (name := f"{folder}/{posixpath.basename(target)}") not in paths:
                    toolchain.links[name] = _way(name, target)
    return toolchain


def _way(link: str, target: str) -> str:
    return posixpath.relpath(f"/{target}", f"/{posixpath.dirname(link)}")

"""What the components are, read from manifests/components.toml."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from rocmbundle.model.errors import unknown_name
from rocmbundle.model.toml import read_toml
from rocmbundle.runtime import Release

HEADERS = "headers"  # the component that brings those of every other
_PACKAGE = Path(__file__).parent.parent
# They are inside the package once installed, and beside it in a checkout.
MANIFESTS = _PACKAGE / "manifests" if (_PACKAGE / "manifests").is_dir() else _PACKAGE.parent / "manifests"


@dataclass(frozen=True, eq=False)
class Component:
    """What a user asks for, as files of a root. manifests/components.toml explains the fields."""

    name: str
    summary: str
    includes: tuple[str, ...]
    libraries: tuple[str, ...]
    optional_libraries: tuple[str, ...]
    tools: Mapping[str, str]
    folders: Mapping[str, str]
    files: tuple[str, ...]
    tree: tuple[str, ...]
    programs: tuple[str, ...]
    shortcuts: Mapping[str, str]
    headers: tuple[str, ...]
    data: tuple[str, ...]
    helpers: tuple[str, ...]
    required_data: tuple[str, ...]
    wanted_data: tuple[str, ...]

    @property
    def is_math(self) -> bool:
        return bool(self.headers)

    @property
    def data_folders(self) -> tuple[str, ...]:
        return tuple(f"{glob}/" for glob in self.data)

    @property
    def is_runtime(self) -> bool:
        return bool(self.libraries) and not self.is_math


@dataclass(frozen=True)
class Catalogue:
    """The components, and which libraries are ROCm's."""

    components: Mapping[str, Component]
    default: tuple[str, ...]
    triton_projects: frozenset[str]
    triton_needs: Mapping[Release, Release]
    opens: Mapping[str, list[str]]
    support_libraries: frozenset[str]
    uncovered_libraries: frozenset[str]
    eula_libraries: frozenset[str]
    is_licence: Callable[[str], bool]
    companions: tuple[str, ...]  # with the licences
    system_data: Mapping[str, list[str]]

    def expand(self, names: Iterable[str]) -> tuple[Component, ...]:
        """The named components and those that they include, in the manifest's order."""
        chosen = set()
        pending = list(names)
        while pending:
            name = pending.pop(0)
            if name not in self.components:
                raise unknown_name("component", name, self.components)
            chosen.add(name)
            pending += self.components[name].includes
        return tuple(component for name, component in self.components.items() if name in chosen)

    def component_of(self, soname: str) -> str | None:
        return self._owners.get(short_name(soname))

    def is_math(self, soname: str) -> bool:
        return (name := self.component_of(soname)) is not None and self.components[name].is_math

    @property
    def data_folders(self) -> tuple[str, ...]:
        return tuple(folder for each in self.components.values() for folder in each.data_folders)

    @cached_property
    def is_unread(self) -> Callable[[str], bool]:
        """A test for the data of math libraries under any prefix. It is bundled with no look into it."""
        helpers = tuple(glob.rpartition("*")[2] for each in self.components.values() for glob in each.helpers)
        below_data = re.compile("|".join(re.escape(f"/{folder}") for folder in self.data_folders))
        return lambda path: bool(below_data.search(f"/{path}")) and not path.endswith(helpers)

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {
            name: c.name for c in self.components.values() for name in (*c.libraries, *c.optional_libraries)
        }

    def is_rocm(self, soname: str) -> bool:
        """Whether a bundle holds this library under its own name."""
        return self.component_of(soname) is not None or short_name(soname) in self.support_libraries

    def is_part_of_rocm(self, soname: str) -> bool:
        """Whether or not a bundle can hold it."""
        return soname.startswith("lib") and bool(self.is_rocm(soname) or self.why_not_bundled(soname))

    def triton_shortfall(self, triton_version: str, release: Release | None) -> str | None:
        version = Release.leading(triton_version.partition("+")[0])
        for first, least in self.triton_needs.items():
            if version and release and version >= first and release < least:
                return (
                    f"Triton {first} and later launch kernels only through the HIP of ROCm {least} or later, "
                    f"and this is {release}."
                )
        return None

    def why_not_bundled(self, soname: str) -> str | None:
        """For one of ROCm's libraries that no bundle holds."""
        if short_name(soname) in self.eula_libraries:
            return "a ROCm library under AMD's EULA"
        if short_name(soname) in self.uncovered_libraries:
            return "a ROCm library that rocmbundle cannot bundle"
        return None


def required_names(components: Iterable[Component]) -> list[str]:
    """What a root must have, named as for resolve(need=...)."""
    return [
        name for each in components for name in (*each.libraries, *each.tools, *each.folders, *each.programs)
    ]


def short_name(soname: str) -> str:
    """amdhip64 for libamdhip64.so.6."""
    return soname.rpartition("/")[2].partition(".so")[0].removeprefix("lib")


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """A test for whether a path matches any of a manifest's globs, in which * also matches slashes."""
    pattern = re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")
    return lambda path: pattern.match(path) is not None


@cache
def catalogue() -> Catalogue:
    data = read_toml(MANIFESTS / "components.toml")
    return Catalogue(
        components={name: _parse_component(name, table) for name, table in data["components"].items()},
        default=tuple(data["default"]),
        triton_projects=frozenset(data["triton"]),
        triton_needs={
            Release.parse(key): Release.parse(value) for key, value in data["triton-needs"].items()
        },
        opens=data["opens"],
        support_libraries=frozenset(data["support-libraries"]),
        uncovered_libraries=frozenset(data["uncovered-libraries"]),
        eula_libraries=frozenset(data["eula-libraries"]),
        is_licence=matcher(data["licences"]),
        companions=(*data["licences"], *data["companions"]),
        system_data=data["system-data"],
    )


def _parse_component(name: str, table: dict[str, Any]) -> Component:
    return Component(
        name=name,
        summary=table["summary"],
        includes=tuple(table.get("includes", ())),
        libraries=tuple(table.get("libraries", ())),
        optional_libraries=tuple(table.get("optional-libraries", ())),
        tools=table.get("tools", {}),
        folders=table.get("folders", {}),
        files=tuple(table.get("files", ())),
        tree=tuple(table.get("tree", ())),
        programs=tuple(table.get("programs", ())),
        shortcuts=table.get("shortcuts", {}),
        headers=tuple(table.get("headers", ())),
        data=tuple(table.get("data", ())),
        helpers=tuple(table.get("helpers", ())),
        required_data=tuple(table.get("required-data", ())),
        wanted_data=tuple(table.get("wanted-data", ())),
    )

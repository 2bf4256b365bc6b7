"""The facts about ROCm, read from the TOML files in manifests/."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rocmbundle.model.errors import unknown_name
from rocmbundle.model.toml import read_toml
from rocmbundle.runtime import Release
from rocmbundle.runtime.errors import UsageError

_PACKAGE = Path(__file__).parent.parent
# They are inside the package once installed, and beside it in a checkout.
_FOLDER = _PACKAGE / "manifests" if (_PACKAGE / "manifests").is_dir() else _PACKAGE.parent / "manifests"


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Catalogue:
    """The components, and which libraries are ROCm's."""

    components: Mapping[str, Component]
    default: tuple[str, ...]
    triton_projects: frozenset[str]
    support_libraries: frozenset[str]
    uncovered_libraries: frozenset[str]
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
        name = short_name(soname)
        owners = (c.name for c in self.components.values() if name in (*c.libraries, *c.optional_libraries))
        return next(owners, None)

    def is_rocm(self, soname: str) -> bool:
        """Whether a bundle holds this library under its own name."""
        return self.component_of(soname) is not None or short_name(soname) in self.support_libraries

    def is_uncovered(self, soname: str) -> bool:
        return short_name(soname) in self.uncovered_libraries


@dataclass(frozen=True)
class Distro:
    """One of AMD's builds of a release."""

    name: str
    folders: tuple[str, ...]
    os_libs: str


@dataclass(frozen=True)
class Generation:
    """Releases that share a server, package names and a layout."""

    server: str
    releases: tuple[Release, ...]
    before: Release
    prefix: str
    package_names: tuple[str, ...]
    keep: tuple[str, ...]
    last_release_with: Mapping[str, Release]
    distros: Mapping[str, Distro]
    required_packages: Mapping[str, list[str]]
    optional_packages: Mapping[str, list[str]]

    def distro(self, name: str | None) -> Distro:
        """The named build, else the first in the manifest."""
        name = name or next(iter(self.distros))
        if name not in self.distros:
            raise unknown_name("distro", name, self.distros)
        return self.distros[name]


@dataclass(frozen=True)
class System:
    """The distribution that system libraries are downloaded from."""

    name: str
    server: str
    folders: tuple[str, ...]
    prefix: str
    library_folders: tuple[str, ...]
    keep: tuple[str, ...]


def required_names(components: Iterable[Component]) -> list[str]:
    """What a root must have, named as for resolve(need=...)."""
    return [name for each in components for name in (*each.libraries, *each.tools, *each.folders)]


def short_name(soname: str) -> str:
    """amdhip64 for libamdhip64.so.6."""
    return soname.rpartition("/")[2].partition(".so")[0].removeprefix("lib")


def fill(template: str, release: Release, **others: str) -> str:
    """Put a release into one of a generation's templates."""
    return template.format(release=release.exact(), short=release.short(), **others)


@cache
def catalogue() -> Catalogue:
    data = read_toml(_FOLDER / "components.toml")
    return Catalogue(
        components={name: _parse_component(name, table) for name, table in data["components"].items()},
        default=tuple(data["default"]),
        triton_projects=frozenset(data["triton"]),
        support_libraries=frozenset(data["support-libraries"]),
        uncovered_libraries=frozenset(data["uncovered-libraries"]),
        system_data=data["system-data"],
    )


@cache
def generations() -> tuple[Generation, ...]:
    parsed = (_parse_generation(read_toml(path)) for path in (_FOLDER / "generations").glob("*.toml"))
    return tuple(sorted(parsed, key=lambda generation: generation.before))


@cache
def system() -> System:
    data = read_toml(_FOLDER / "system.toml")
    return System(
        name=data["name"],
        server=data["server"],
        folders=tuple(data["folders"]),
        prefix=data["prefix"],
        library_folders=tuple(data["library-folders"]),
        keep=tuple(data["keep"]),
    )


def known_releases() -> tuple[Release, ...]:
    return tuple(release for generation in generations() for release in generation.releases)


def known_distros() -> list[str]:
    return sorted({name for generation in generations() for name in generation.distros})


def newest_release(sonames: Iterable[str] = ()) -> Release:
    """The newest known release that still has all these libraries."""
    limits = (generation.last_release_with.get(name) for name in sonames for generation in generations())
    return min(filter(None, limits), default=known_releases()[-1])


def generation_of(release: Release) -> Generation:
    """The generation that a release would belong to, whether or not the manifests list it."""
    for generation in generations():
        if generation.releases[0] <= release.exact() < generation.before:
            return generation
    raise UsageError(
        f"ROCm {release} is not a release that rocmbundle can download. {suggest_release(release)}"
    )


def suggest_release(release: Release) -> str:
    def number(version: Release) -> int:
        major, minor, patch = version.exact()
        return major * 10000 + minor * 100 + patch

    nearest = min(known_releases(), key=lambda known: abs(number(known) - number(release)))
    return f"The nearest known release is {nearest.short()}; `rocmbundle list` shows them all."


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
    )


def _parse_generation(data: dict[str, Any]) -> Generation:
    return Generation(
        server=data["server"],
        releases=tuple(map(Release.parse, data["releases"])),
        before=Release.parse(data["before"]),
        prefix=data["prefix"],
        package_names=tuple(data["package-names"]),
        keep=tuple(data["keep"]),
        last_release_with={name: Release.parse(text) for name, text in data["last-release-with"].items()},
        distros={
            name: Distro(name, tuple(table["folders"]), table["os-libs"])
            for name, table in data["distros"].items()
        },
        required_packages={name: table["required"] for name, table in data["packages"].items()},
        optional_packages={name: table.get("optional", []) for name, table in data["packages"].items()},
    )

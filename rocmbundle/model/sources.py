"""Where packages come from, read from manifests/generations/ and manifests/system.toml."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from rocmbundle.model.manifests import HEADERS, MANIFESTS
from rocmbundle.model.toml import read_toml
from rocmbundle.runtime import Release
from rocmbundle.runtime.errors import UsageError


@dataclass(frozen=True)
class Server:
    """A server, and the keys that may sign what it holds."""

    name: str  # "rocm" or "os", as in Package.repository
    option: str  # the flag that replaces it
    url: str
    key: str
    fingerprints: frozenset[str]


@dataclass(frozen=True)
class Repository:
    """The folders of a server where one repository may be: the first with an index wins."""

    folders: tuple[str, ...]
    suite: str | None = None  # None for yum


@dataclass(frozen=True)
class Distro:
    """One of AMD's builds of a release."""

    name: str
    folders: tuple[str, ...]
    suite: str | None
    os_libs: str
    first: Release | None
    last: Release | None

    def was_built_for(self, release: Release) -> bool:
        """As far as the manifest knows."""
        return (self.first or release) <= release <= (self.last or release)


@dataclass(frozen=True)
class Packaging:
    """The packages of one component."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    headers: tuple[str, ...]
    optional_headers: tuple[str, ...]
    devices: str | None
    first: Release | None


@dataclass(frozen=True)
class Generation:
    """Releases that share a server, package names and a layout. radeon.toml explains the fields."""

    server: Server
    is_default: bool
    releases: tuple[Release, ...]
    before: Release | None
    base: str
    prefix: str
    package_names: tuple[str, ...]
    mixes_releases: bool
    has_system_libraries: bool
    keep: tuple[str, ...]
    last_release_with: Mapping[str, Release]
    distros: Mapping[str, Distro]
    packages: Mapping[str, Packaging]


@dataclass(frozen=True)
class Build:
    """One release, as AMD built it for one distribution."""

    generation: Generation
    release: Release
    distro: Distro

    @classmethod
    def of(cls, release: Release, distro: str | None) -> Build:
        """With no distro, the first in the manifest. Raises UsageError."""
        generation = generation_of(release)
        name = distro or next(iter(generation.distros))
        if name not in generation.distros:
            raise UsageError(
                f"AMD has no {name} build of ROCm {release}. "
                f"Choose a --distro from: {', '.join(generation.distros)}."
            )
        return cls(generation, release.exact(), generation.distros[name])

    @property
    def repository(self) -> Repository:
        return Repository(tuple(map(self._fill, self.distro.folders)), self.distro.suite)

    @property
    def prefix(self) -> str:
        return self._fill(self.generation.prefix)

    def packages(self, components: Iterable[str]) -> dict[str, bool]:
        """The plain names of the components' packages, and whether each is required."""
        names = list(components)
        required: list[str] = []
        optional: list[str] = []
        for each in (self.generation.packages[name] for name in names):
            required += each.required + each.headers * (HEADERS in names)
            optional += each.optional + each.optional_headers * (HEADERS in names)
        return dict.fromkeys(map(self._fill, optional), False) | dict.fromkeys(
            map(self._fill, required), True
        )

    def device_packages(self, components: Iterable[str]) -> set[str]:
        """Globs for the components' packages of one GPU each."""
        globs = (self.generation.packages[name].devices for name in components)
        return {self._fill(glob) for glob in globs if glob}

    def known_components(self) -> list[str]:
        return [
            name
            for name, each in self.generation.packages.items()
            if (each.first or self.release) <= self.release
        ]

    def spellings(self, package: str) -> list[str]:
        """The names that an index may have for it, the best first."""
        return [self._fill(template, name=package) for template in self.generation.package_names]

    def _fill(self, template: str, **others: str) -> str:
        return template.format(
            release=self.release,
            short=self.release.short(),
            series=Release(self.release[:2]),
            base=self.generation.base,
            dev="dev" if self.distro.suite else "devel",
            **others,
        )


@dataclass(frozen=True)
class System:
    """The distribution that system libraries are downloaded from."""

    name: str
    server: Server
    repositories: tuple[Repository, ...]
    prefix: str
    library_folders: tuple[str, ...]
    keep: tuple[str, ...]
    expected: tuple[str, ...]
    licence_packages: Mapping[str, str]

    def accompanies(self, package: str, other: str) -> bool:
        """Whether the licences and data of a package go wherever a library of the other goes."""
        return package in (other, self.licence_packages.get(other))


@cache
def generations() -> tuple[Generation, ...]:
    manifests = map(read_toml, (MANIFESTS / "generations").glob("*.toml"))
    parsed = (_parse_generation(data, server) for data in manifests for server in data["servers"])
    return tuple(sorted(parsed, key=lambda generation: generation.releases))


@cache
def system() -> System:
    data = read_toml(MANIFESTS / "system.toml")
    return System(
        name=data["name"],
        server=_parse_server(data, "os", "--os-mirror"),
        repositories=tuple(Repository((folder,)) for folder in data["folders"]),
        prefix=data["prefix"],
        library_folders=tuple(data["library-folders"]),
        keep=tuple(data["keep"]),
        expected=tuple(data["expected"]),
        licence_packages=data["licence-packages"],
    )


def known_releases() -> tuple[Release, ...]:
    return tuple(release for generation in generations() for release in generation.releases)


def known_distros() -> list[str]:
    return sorted({name for generation in generations() for name in generation.distros})


def newest_release(sonames: Iterable[str] = (), distro: str | None = None) -> Release:
    """The newest known release of the default server that has this build and still has these libraries."""
    (generation,) = (each for each in generations() if each.is_default)
    limits = [generation.last_release_with.get(name) for name in sonames]
    if distro and distro in generation.distros:
        limits.append(generation.distros[distro].last)
    return min(filter(None, limits), default=generation.releases[-1])


def generation_of(release: Release) -> Generation:
    """The generation that a release would belong to, whether or not the manifests list it."""
    for generation in generations():
        is_past = generation.before is not None and release.exact() >= generation.before
        if generation.releases[0] <= release.exact() and not is_past:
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


def _parse_server(table: dict[str, Any], name: str, option: str) -> Server:
    return Server(name, option, table["url"], table["key"], frozenset(table["fingerprints"]))


def _parse_generation(data: dict[str, Any], server: dict[str, Any]) -> Generation:
    replaced = data.get("last-release-with", {})
    return Generation(
        server=_parse_server(server, "rocm", "--mirror"),
        is_default=server.get("default", False),
        releases=tuple(map(Release.parse, server["releases"])),
        before=_optional_release(server, "before"),
        base=server["base"],
        prefix=data["prefix"],
        package_names=tuple(data["package-names"]),
        mixes_releases=data["mixes-releases"],
        has_system_libraries=data["has-system-libraries"],
        keep=tuple(data["keep"]),
        last_release_with={name: Release.parse(text) for name, text in replaced.items()},
        distros={name: _parse_distro(name, table) for name, table in data["distros"].items()},
        packages={name: _parse_packaging(table) for name, table in data["packages"].items()},
    )


def _parse_packaging(table: dict[str, Any]) -> Packaging:
    lists = (tuple(table.get(key, ())) for key in ("required", "optional", "headers", "optional-headers"))
    required, optional, headers, optional_headers = lists
    first = _optional_release(table, "first")
    return Packaging(required, optional, headers, optional_headers, table.get("devices"), first)


def _parse_distro(name: str, table: dict[str, Any]) -> Distro:
    return Distro(
        name=name,
        folders=tuple(table["folders"]),
        suite=table.get("suite"),
        os_libs=table.get("os-libs", "host"),
        first=_optional_release(table, "first"),
        last=_optional_release(table, "last"),
    )


def _optional_release(table: dict[str, Any], key: str) -> Release | None:
    return Release.parse(table[key]) if key in table else None

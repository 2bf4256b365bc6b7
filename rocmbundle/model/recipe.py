"""What a bundle is made of, as a user would ask for it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rocmbundle.model.manifests import Component
from rocmbundle.model.records import typed
from rocmbundle.model.sources import Build
from rocmbundle.runtime import Release


@dataclass(frozen=True)
class Recipe:
    release: Release | None
    distro: str | None  # None when it comes from an installed root
    os_libs: str
    components: tuple[str, ...]

    @classmethod
    def of_download(cls, build: Build, components: Iterable[Component], os_libs: str | None) -> Recipe:
        names = tuple(component.name for component in components)
        return cls(build.release, build.distro.name, os_libs or build.distro.os_libs, names)

    @classmethod
    def from_record(cls, record: Any) -> Recipe:
        return cls(
            release=None if record["release"] is None else Release.parse(record["release"]),
            distro=None if record["distro"] is None else typed(record["distro"], str),
            os_libs=typed(record["os_libs"], str),
            components=tuple(typed(name, str) for name in typed(record["components"], list)),
        )

    def to_record(self) -> dict[str, object]:
        return {
            "release": self.release and str(self.release),
            "distro": self.distro,
            "os_libs": self.os_libs,
            "components": self.components,
        }

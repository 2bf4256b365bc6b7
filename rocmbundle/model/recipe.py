"""What a bundle is made of, as a user would ask for it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rocmbundle.model.gpus import Gpus, describe
from rocmbundle.model.manifests import Component, catalogue
from rocmbundle.model.package import Package
from rocmbundle.model.records import typed
from rocmbundle.model.tarball import AOTRITON
from rocmbundle.runtime import Release


@dataclass(frozen=True)
class Recipe:
    release: Release | None
    distro: str | None  # None when it comes from an installed root
    os_libs: str
    components: tuple[str, ...]
    gpus: tuple[str, ...] | None = None  # None is all, and it is so unless a component has data for GPUs
    aotriton: tuple[str, ...] = ()  # the checksums of its tarballs

    @classmethod
    def of(
        cls,
        release: Release | None,
        distro: str | None,
        os_libs: str,
        components: Sequence[Component],
        gpus: Gpus,
        packages: Iterable[Package | None],
    ) -> Recipe:
        targets = gpus.targets if any(component.is_math for component in components) else None
        tarballs = sorted({each.checksum for each in packages if each and each.repository == AOTRITON})
        return cls(
            release, distro, os_libs, tuple(each.name for each in components), targets, tuple(tarballs)
        )

    @property
    def has_math(self) -> bool:
        return any(each.is_math for name, each in catalogue().components.items() if name in self.components)

    @classmethod
    def from_record(cls, record: Any) -> Recipe:
        return cls(
            release=None if record["release"] is None else Release.parse(record["release"]),
            distro=None if record["distro"] is None else typed(record["distro"], str),
            os_libs=typed(record["os_libs"], str),
            components=tuple(typed(name, str) for name in typed(record["components"], list)),
            gpus=tuple(map(_target, typed(record["gpus"], list))) if "gpus" in record else None,
            aotriton=tuple(typed(each, str) for each in typed(record.get("aotriton", []), list)),
        )

    def as_command(self, verb: str) -> str:
        """The command that asks for it."""
        options = {
            "--rocm": self.release,
            "--distro": self.distro,
            "--os-libs": self.os_libs,
            "--component": ",".join(self.components),
            "--gpu": self.has_math and describe(self.gpus),
        }
        words = (word for flag, value in options.items() if value for word in (flag, str(value)))
        return shlex.join(["rocmbundle", verb, *words])

    def to_record(self) -> dict[str, object]:
        return {
            "release": self.release and str(self.release),
            "distro": self.distro,
            "os_libs": self.os_libs,
            "components": self.components,
            **({} if self.gpus is None else {"gpus": self.gpus}),
            **({"aotriton": self.aotriton} if self.aotriton else {}),
        }


def _target(text: object) -> str:
    if not re.fullmatch(r"gfx[0-9][-0-9a-z]*", name := typed(text, str)):
        raise ValueError(f"{name!r:.40} is not a GPU")
    return name

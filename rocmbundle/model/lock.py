"""rocmbundle.lock: the exact packages behind a bundle. docs/formats.md specifies it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rocmbundle.model.errors import LockError
from rocmbundle.model.gpus import covers, describe
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.package import Package, valid_checksum, valid_location
from rocmbundle.model.recipe import Recipe
from rocmbundle.model.records import explaining_damage, typed
from rocmbundle.model.sources import Build
from rocmbundle.model.toml import parse_toml
from rocmbundle.runtime import Release
from rocmbundle.runtime.places import is_planted

FILE_NAME = "rocmbundle.lock"
FORMAT = 1
RELOCK = "Run `rocmbundle lock` to lock again, and review the change."
_LARGEST = 16 << 20


@dataclass(frozen=True)
class Lock:
    recipe: Recipe
    packages: tuple[Package, ...]
    host_files: Mapping[str, str]  # the checksum of each file that came from the host, by its path

    @classmethod
    def read(cls, path: Path) -> Lock | None:
        """None when there is none; LockError when it is unusable."""
        if not path.is_file() or is_planted(str(path)):
            return None
        with explaining_damage(
            lambda cause: LockError(
                f"{path} is damaged: {cause}\nRestore it, or delete it and run `rocmbundle lock`."
            )
        ):
            if path.stat().st_size > _LARGEST:
                raise ValueError(f"larger than {_LARGEST >> 20} MiB")
            data = parse_toml(path)
            if typed(data["format"], int) > FORMAT:
                raise LockError(
                    f"{path} has format {data['format']}, from a newer rocmbundle. Upgrade rocmbundle."
                )
            return cls._from_record(data)

    @property
    def build(self) -> Build:
        return Build.of(typed(self.recipe.release, Release), self.recipe.distro)

    def to_toml(self) -> bytes:
        tables: list[tuple[str, Mapping[str, object]]] = [
            ("# Written by `rocmbundle lock`. Commit it.", {"format": FORMAT, **self.recipe.to_record()}),
            *(("[[packages]]", package.to_record()) for package in sorted(self.packages)),
            *(
                ("[[host_files]]", {"path": path, "checksum": checksum})
                for path, checksum in sorted(self.host_files.items())
            ),
        ]
        # Numbers, lists and printable text are written the same in JSON and in TOML.
        return "\n".join(
            f"{title}\n"
            + "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())
            for title, table in tables
        ).encode()

    def differences(self, asked: Recipe, *, exact: bool = False) -> list[str]:
        """Why it does not cover a recipe. Unless `exact`, it may have more components than are asked for."""
        ours = self.recipe
        pairs: list[tuple[str, object, object]] = [
            ("--rocm", ours.release, asked.release),
            ("--distro", ours.distro, asked.distro),
        ]
        if ours.distro == asked.distro:  # otherwise this only follows from that
            pairs.append(("--os-libs", ours.os_libs, asked.os_libs))
        if exact or not set(asked.components) <= set(ours.components):
            pairs.append(("--component", ",".join(ours.components), ",".join(asked.components)))
        if exact or (asked.has_math and not covers(ours.gpus, asked.gpus)):
            pairs.append(("--gpu", describe(ours.gpus), describe(asked.gpus)))
        found = [f"it is for {option} {old}, not {new}" for option, old, new in pairs if old != new]
        return found + ["it is for other tarballs of --aotriton"] * (
            not {*asked.aotriton} <= {*ours.aotriton}
        )

    def command_to_cover(self, asked: Recipe) -> str:
        components = tuple(dict.fromkeys([*self.recipe.components, *asked.components]))
        lists = [each.gpus for each in (self.recipe, asked) if each.has_math]
        both = None if None in lists else sorted({gpu for each in lists for gpu in each or ()})
        targets = None if both is None else tuple(both)
        return replace(asked, components=components, gpus=targets).as_command("lock")

    def other_host_files(self, recipe: Recipe, taken: Mapping[str, str]) -> list[str]:
        """Those that differ from the locked ones. With fewer components, some may be absent."""
        absent = self.host_files.keys() - taken.keys() if recipe.components == self.recipe.components else ()
        return [*absent, *(name for name, _ in taken.items() - self.host_files.items())]

    @classmethod
    def _from_record(cls, data: Any) -> Lock:
        recipe = Recipe.from_record(data)
        Build.of(typed(recipe.release, Release), recipe.distro)
        catalogue().expand(recipe.components)
        if recipe.os_libs not in ("repo", "host"):
            raise ValueError(f"os_libs is {recipe.os_libs!r}")
        packages = tuple(map(Package.from_record, data["packages"]))
        for package in packages:
            valid_location(package.path)
            if not 0 <= package.size < 1 << 63:
                raise ValueError(f"the size of {package.name} is out of range")
            if valid_checksum(*package.checksum.partition(":")[::2]) != package.checksum:
                raise ValueError(f"the checksum of {package.name} is not in lower case")
        files = data.get("host_files", ())
        return cls(
            recipe, packages, {typed(each["path"], str): typed(each["checksum"], str) for each in files}
        )

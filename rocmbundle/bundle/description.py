"""bundle.json: what a bundle holds and where that came from. docs/formats.md specifies it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

from rocmbundle.bundle.plan import Plan, Recipe
from rocmbundle.model.content import Digest
from rocmbundle.model.errors import BundleError
from rocmbundle.model.package import Package
from rocmbundle.runtime import Release
from rocmbundle.runtime.errors import UsageError

FILE_NAME = "bundle.json"
FORMAT = 1
_LARGEST = 64 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Description:
    recipe: Recipe
    digests: Mapping[str, Digest]
    links: Mapping[str, str]
    owners: Mapping[str, Package]

    @classmethod
    def of(cls, plan: Plan, digests: Mapping[str, Digest], links: Mapping[str, str]) -> Description:
        owners = {path: file.package for path, file in plan.files.items() if file.package}
        return cls(plan.recipe, digests, links, owners)

    @classmethod
    def read(cls, folder: Path) -> Description | None:
        """None when the folder is not a bundle; BundleError when its description is unusable."""
        path = folder / FILE_NAME
        if not path.is_file():
            return None
        try:
            if path.stat().st_size > _LARGEST:
                raise ValueError(f"larger than {_LARGEST >> 20} MiB")
            data = json.loads(path.read_bytes())
            if _typed(data["format"], int) > FORMAT:
                raise BundleError(f"{path} has format {data['format']}, from a newer rocmbundle. Upgrade it.")
            return cls._from_json(data)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, UsageError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise BundleError(
                f"{path} is damaged, or is not rocmbundle's: {cause}\nMove {folder} away and fetch again."
            ) from None

    def to_json(self) -> bytes:
        files: dict[str, dict[str, object]] = {path: {"link": target} for path, target in self.links.items()}
        packages = sorted(set(self.owners.values()))
        numbers = {package: number for number, package in enumerate(packages)}
        for path, digest in self.digests.items():
            files[path] = {"sha256": digest.sha256.hex(), "size": digest.size}
            if path in self.owners:
                files[path]["package"] = numbers[self.owners[path]]
        data = {
            "format": FORMAT,
            "release": self.recipe.release and str(self.recipe.release),
            "distro": self.recipe.distro,
            "os_libs": self.recipe.os_libs,
            "components": self.recipe.components,
            "packages": [asdict(package) for package in packages],
            "files": dict(sorted(files.items())),
        }
        return json.dumps(data, indent=1).encode() + b"\n"

    @classmethod
    def _from_json(cls, data: Any) -> Description:
        recipe = Recipe(
            release=None if data["release"] is None else Release.parse(data["release"]),
            distro=None if data["distro"] is None else _typed(data["distro"], str),
            os_libs=_typed(data["os_libs"], str),
            components=tuple(_typed(name, str) for name in _typed(data["components"], list)),
        )
        packages = [_parse_package(entry) for entry in data["packages"]]
        digests, links, owners = {}, {}, {}
        for path, entry in data["files"].items():
            if {"", ".", ".."} & set(path.split("/")) or "\0" in path:
                raise ValueError(f"{path!r} is not a path inside the bundle")
            if "link" in entry:
                links[path] = _typed(entry["link"], str)
                continue
            digests[path] = Digest(bytes.fromhex(entry["sha256"]), _typed(entry["size"], int))
            if "package" in entry:
                owners[path] = packages[entry["package"]]
        return cls(recipe, digests, links, owners)


def _parse_package(entry: Any) -> Package:
    values: dict[str, Any] = {
        field.name: _typed(entry[field.name], int if field.name == "size" else str)
        for field in fields(Package)
    }
    return Package(**values)


def _typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} is not of type {kind.__name__}")
    return value

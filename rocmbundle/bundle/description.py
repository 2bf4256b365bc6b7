"""bundle.json: what a bundle holds and where that came from. docs/formats.md specifies it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rocmbundle.bundle.closure import private_name
from rocmbundle.bundle.plan import Plan
from rocmbundle.model.content import Digest
from rocmbundle.model.errors import BundleError
from rocmbundle.model.lock import Lock
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.package import Package
from rocmbundle.model.purl import Purl
from rocmbundle.model.recipe import Recipe
from rocmbundle.model.records import explaining_damage, typed

FILE_NAME = "bundle.json"
FORMAT = 1
_LARGEST = 64 << 20


@dataclass(frozen=True)
class Description:
    recipe: Recipe
    digests: Mapping[str, Digest]
    links: Mapping[str, str]
    owners: Mapping[str, Package]
    purls: Mapping[str, Purl]
    programs: frozenset[str]
    signatures_checked: bool
    optional: frozenset[str] = frozenset()  # in the wheels of an extra; after `read`, those not installed

    @classmethod
    def of(cls, plan: Plan, digests: Mapping[str, Digest], links: Mapping[str, str]) -> Description:
        owners = {path: file.package for path, file in plan.files.items() if file.package}
        purls = {path: file.purl for path, file in plan.files.items() if file.purl}
        programs = frozenset(path for path, file in plan.files.items() if file.is_program)
        return cls(plan.recipe, digests, links, owners, purls, programs, plan.signatures_checked)

    @classmethod
    def read(cls, folder: Path) -> Description | None:
        """None when the folder is not a bundle; BundleError when its description is unusable."""
        path = folder / FILE_NAME
        if not path.is_file():
            return None
        with path.open("rb") as file:
            whole = cls.parse(file.read(_LARGEST + 1), str(path), f"Move {folder} away and fetch again.")
        absent = frozenset(name for name in whole.optional if not (folder / name).exists())
        digests = {name: digest for name, digest in whole.digests.items() if name not in absent}
        owners = {name: owner for name, owner in whole.owners.items() if name not in absent}
        return replace(whole, digests=digests, owners=owners, optional=absent)

    @classmethod
    def parse(cls, text: bytes, label: str, remedy: str) -> Description:
        with explaining_damage(
            lambda cause: BundleError(f"{label} is damaged, or is not rocmbundle's: {cause}\n{remedy}")
        ):
            if len(text) > _LARGEST:
                raise ValueError(f"larger than {_LARGEST >> 20} MiB")
            data = json.loads(text)
            if typed(data["format"], int) > FORMAT:
                raise BundleError(
                    f"{label} has format {data['format']}, from a newer rocmbundle. Upgrade rocmbundle."
                )
            return cls._from_json(data)

    def keeps_to(self, lock: Lock) -> bool:
        """Whether it was made of nothing but what the lock names."""
        from_host = {
            path: f"sha256:{digest.sha256.hex()}"
            for path, digest in self.digests.items()
            if path not in self.owners and not _is_generated(path)
        }
        for name, checksum in lock.host_files.items():
            # A library has been edited since, but its private name holds the checksum that it had.
            if from_host.pop(private_name(name, checksum.partition(":")[2]), None):
                from_host[name] = checksum
        has_others = lock.other_host_files(self.recipe, from_host)
        return set(self.owners.values()) <= set(lock.packages) and not has_others

    def to_json(self) -> bytes:
        files: dict[str, dict[str, object]] = {path: {"link": target} for path, target in self.links.items()}
        packages = sorted(set(self.owners.values()))
        numbers = {package: number for number, package in enumerate(packages)}
        for path, digest in self.digests.items():
            files[path] = {"sha256": digest.sha256.hex(), "size": digest.size}
            if path in self.owners:
                files[path]["package"] = numbers[self.owners[path]]
            if path in self.purls:
                files[path]["purl"] = str(self.purls[path])
            if path in self.programs:
                files[path]["program"] = True
            if path in self.optional:
                files[path]["optional"] = True
        data = {
            "format": FORMAT,
            **self.recipe.to_record(),
            "signatures_checked": self.signatures_checked,
            "packages": [package.identity() for package in packages],
            "files": dict(sorted(files.items())),
        }
        return json.dumps(data, indent=1).encode() + b"\n"

    @classmethod
    def _from_json(cls, data: Any) -> Description:
        packages = [Package.from_record(entry) for entry in data["packages"]]
        digests, links, owners, purls = {}, {}, {}, {}
        for path, entry in data["files"].items():
            if {"", ".", ".."} & set(path.split("/")) or "\0" in path:
                raise ValueError(f"{path!r} is not a path inside the bundle")
            if "link" in entry:
                links[path] = typed(entry["link"], str)
                continue
            digests[path] = Digest(bytes.fromhex(entry["sha256"]), typed(entry["size"], int))
            if "package" in entry:
                owners[path] = packages[entry["package"]]
            if "purl" in entry:
                purls[path] = Purl.parse(entry["purl"])
        programs = frozenset(path for path in digests if data["files"][path].get("program"))
        optional = frozenset(path for path in digests if data["files"][path].get("optional"))
        checked = typed(data.get("signatures_checked", False), bool)
        return cls(Recipe.from_record(data), digests, links, owners, purls, programs, checked, optional)


def _is_generated(path: str) -> bool:
    """.gitignore, .info and, in a wheel, the forwarders."""
    return path.startswith(".") or (path.endswith(".so") and catalogue().is_rocm(path))

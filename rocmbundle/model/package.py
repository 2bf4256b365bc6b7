"""Packages, and the files that come out of them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rocmbundle.model.records import typed

_HEX_LENGTHS = {"sha1": 40, "sha256": 64, "sha384": 96, "sha512": 128}
_IDENTITY = {"repository": str, "name": str, "version": str, "path": str, "size": int, "checksum": str}


@dataclass(frozen=True, order=True)
class Package:
    """One file of a repository, as its index describes it."""

    repository: str  # "rocm" or "os": which of the two servers
    name: str
    version: str
    path: str  # from the root of the server, so that it does not depend on the mirror
    size: int
    checksum: str  # algorithm:hex
    signed_by: str | None = field(default=None, compare=False)  # the key that vouched for these bytes
    sonames: tuple[str, ...] = field(default=(), compare=False)  # those that it was taken for

    @classmethod
    def from_record(cls, record: Any) -> Package:
        identity: dict[str, Any] = {key: typed(record[key], kind) for key, kind in _IDENTITY.items()}
        return cls(
            **identity,
            signed_by=typed(record["signed_by"], str) if "signed_by" in record else None,
            sonames=tuple(typed(name, str) for name in typed(record.get("sonames", []), list)),
        )

    def identity(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in _IDENTITY}

    def to_record(self) -> dict[str, object]:
        extras = {"signed_by": self.signed_by, "sonames": sorted(self.sonames)}
        return {**self.identity(), **{key: value for key, value in extras.items() if value}}


@dataclass(frozen=True, slots=True)
class Member:
    """A file of a package under one of its names."""

    source: Path  # the same for all names of one file
    executable: bool
    is_alias: bool  # whether this name is, or leads through, a symbolic link
    span: tuple[int, int] | None = None  # its offset and size, if it shares that file with others


@dataclass(frozen=True, slots=True)
class Found:
    """A library on this machine, with the licences and data that go with it, by their path in a bundle."""

    source: Path
    package: Package | None = None
    companions: Mapping[str, Found] = field(default_factory=dict)
    span: tuple[int, int] | None = None  # as in a Member


def valid_checksum(algorithm: str, digits: str) -> str:
    """As algorithm:hex. Raises ValueError."""
    algorithm, digits = algorithm.lower(), digits.lower()
    if len(digits) != _HEX_LENGTHS.get(algorithm) or not re.fullmatch("[0-9a-f]+", digits):
        raise ValueError(
            f"{algorithm:.20}:{digits:.130} is not a checksum of a supported kind ({', '.join(_HEX_LENGTHS)})"
        )
    return f"{algorithm}:{digits}"


def valid_location(path: str) -> str:
    """A path that stays below the folder that it is relative to. Raises ValueError."""
    if not path or path.startswith("/") or "://" in path or ".." in path.split("/") or not path.isprintable():
        raise ValueError("a file's location leaves the repository")
    return path.removeprefix("./")

"""Packages, and the libraries that come out of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, order=True)
class Package:
    """One file of a repository, as its index describes it."""

    repository: str  # "rocm" or "os": which of the two servers
    name: str
    version: str
    path: str  # from the root of the server, so that it does not depend on the mirror
    size: int
    checksum: str  # algorithm:hex


@dataclass(frozen=True)
class Found:
    """A library on this machine, with the licences and data that go with it, by their path in a bundle."""

    source: Path
    package: Package | None = None
    companions: Mapping[str, Path] = field(default_factory=dict)

"""The manylinux policies, from auditwheel's own data."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import auditwheel

ARCHITECTURE = "x86_64"
DYNAMIC_LOADER = "ld-linux-x86-64.so.2"


@dataclass(frozen=True)
class Policy:
    """What every system of one glibc version is taken to have."""

    glibc: tuple[int, ...]
    platforms: tuple[str, ...]  # the tag and its older aliases
    libraries: frozenset[str]
    versions: Mapping[str, frozenset[str]]  # GLIBC: 2.17, ...
    banned_symbols: Mapping[str, frozenset[str]]  # by library

    def allows_version(self, version: str) -> bool:
        family, _, number = version.partition("_")
        return family not in self.versions or number in self.versions[family]

    def raised_to(self, glibc: tuple[int, ...]) -> Policy:
        """Under the tag of a newer glibc, which need not have a policy of its own."""
        platform = "manylinux_{}_{}_{}".format(*glibc, ARCHITECTURE)
        known = (policy for policy in policies() if policy.glibc == glibc)
        return next(known, replace(self, glibc=glibc, platforms=(platform,)))


@cache
def policies() -> tuple[Policy, ...]:
    """The policies for x86-64, the oldest glibc first."""
    # Importing auditwheel.policy would bring in pyelftools and cost as much as the rest of our start-up.
    data = json.loads((Path(auditwheel.__file__).parent / "policy/manylinux-policy.json").read_bytes())
    parsed = (
        Policy(
            glibc=tuple(map(int, entry["name"].split("_")[1:])),
            platforms=tuple(f"{name}_{ARCHITECTURE}" for name in (entry["name"], *entry["aliases"])),
            libraries=frozenset([*entry["lib_whitelist"], DYNAMIC_LOADER]),
            versions={
                name: frozenset(numbers) for name, numbers in entry["symbol_versions"][ARCHITECTURE].items()
            },
            banned_symbols={name: frozenset(symbols) for name, symbols in entry["blacklist"].items()},
        )
        for entry in data
        if ARCHITECTURE in entry["symbol_versions"]
    )
    return tuple(sorted(parsed, key=lambda policy: policy.glibc))


def glibc_of(platform: str) -> tuple[int, ...] | None:
    """The glibc version that a platform tag names, if it is a manylinux tag."""
    if match := re.match(r"manylinux_(\d+)_(\d+)_", platform):
        return int(match[1]), int(match[2])
    return next((policy.glibc for policy in policies() if platform in policy.platforms), None)


def stays_on_host(soname: str) -> bool:
    """Whether manylinux lets a wheel rely on the user's system for this library."""
    return soname in policies()[-1].libraries

"""How AMD names and arranges its packages from 7.14 on, whatever binaries go into them."""

from dataclasses import replace
from pathlib import Path

from standin.apt import write_apt
from standin.repository import Link, Rpm, write_repository

Members = dict[str, bytes | Link]


def packages(release: str, revision: int, contents: dict[str, Members]) -> list[Rpm]:
    """`contents` has the members below the prefix, by the package's name without amdrocm- and X.Y."""
    series = release.rpartition(".")[0]
    rpms = []
    for name, members in contents.items():
        name, _, gpu = name.partition("@")
        if not gpu:
            members = {**members, f"share/doc/amd-{name}/LICENSE.md": f"The licence of {name}.\n".encode()}
        if name == "llvm":
            members |= {"llvm": Link("lib/llvm"), "amdgcn": Link("lib/llvm/amdgcn")}
        placed = {f"opt/rocm/core-{series}/{path}": member for path, member in members.items()}
        suffix = f"-{gpu}" if gpu else ""
        rpm = Rpm(f"amdrocm-{name}{series}{suffix}", release, str(revision), placed, compression="Zstd")
        rpms += [rpm, replace(rpm, name=f"amdrocm-{name}{suffix}", members={})]
    return rpms


def publish(folder: Path, rpms: list[Rpm]) -> None:
    """As RPMs for el8, and as debs for noble."""
    write_repository(folder / "rhel8/x86_64", rpms)
    write_apt(folder / "ubuntu2404", "stable", [replace(rpm, compression="Xz") for rpm in rpms], flat=True)

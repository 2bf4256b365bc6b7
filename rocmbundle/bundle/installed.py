"""Asking conda, dpkg or rpm which package put a file on this machine."""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rocmbundle.model.purl import Purl

# Asking takes longer than planning a bundle, and no distribution's package owns a library elsewhere.
_PACKAGED_FOLDERS = ("/usr/", "/lib/", "/lib64/", "/opt/")
# Each prints a line for a package, and then its files, indented.
_DPKG_FORMAT = r"${Package}\t${Version}\t${Architecture}\n${db-fsys:Files}"
_RPM_FORMAT = r"%{NAME}\t%{VERSION}-%{RELEASE}\t%{ARCH}\n[ %{FILENAMES}\n]"


@dataclass(frozen=True)
class Installed:
    purl: Purl
    files: tuple[str, ...]
    licences: tuple[Path, ...] = ()  # those that are kept apart from its files


def installed_owners(paths: Collection[Path]) -> dict[Path, Installed]:
    """The package of each file that has one."""
    real = {path: os.path.realpath(path) for path in paths}
    # One file stands for its folder, except for libraries and programs: a folder of data has one owner.
    samples = {name if _is_binary(name) else os.path.dirname(name): name for name in sorted(real.values())}
    packages = [*_from_conda(samples.values()), *_from_distribution(samples.values())]
    owners = {name.removeprefix("/usr"): package for package in packages for name in package.files}
    return {path: owners[key] for path, name in real.items() if (key := name.removeprefix("/usr")) in owners}


def _is_binary(path: str) -> bool:
    return ".so" in os.path.basename(path) or os.access(path, os.X_OK)


def _from_conda(paths: Collection[str]) -> Iterator[Installed]:
    folders = {parent for path in paths for parent in Path(path).parents}
    for prefix in sorted(folder for folder in folders if os.path.isdir(folder / "conda-meta")):
        for record in sorted(prefix.glob("conda-meta/*.json")):
            with suppress(OSError, ValueError, LookupError, TypeError):
                data = json.loads(record.read_bytes())
                purl = Purl("conda", None, data["name"], data["version"], (("build", data["build"]),))
                files = tuple(f"{prefix}/{name}" for name in data["files"])
                if not set(files).isdisjoint(paths):
                    unpacked = data.get("extracted_package_dir") or os.devnull
                    yield Installed(purl, files, tuple(sorted(Path(unpacked, "info/licenses").rglob("*"))))


def _from_distribution(paths: Collection[str]) -> Iterator[Installed]:
    # Where /lib is a link to /usr/lib, the database may have either name.
    names = [
        name
        for path in paths
        if path.startswith(_PACKAGED_FOLDERS)
        for name in {path, path.removeprefix("/usr")}
    ]
    if not names:
        return
    system: dict[str, str] = {}
    with suppress(OSError):
        system = platform.freedesktop_os_release()
    if "debian" in f"{system.get('ID')} {system.get('ID_LIKE')}":
        lines = (line.partition(": /")[0] for line in _ask(["dpkg-query", "--search"], names))
        owners = {name for line in lines for name in line.split(", ") if " " not in name}
        kind, lines_of_packages = "deb", _ask(["dpkg-query", "--show", "--showformat", _DPKG_FORMAT], owners)
    else:
        owners = {line for line in _ask(["rpm", "--query", "--file"], names) if " " not in line}
        kind, lines_of_packages = "rpm", _ask(["rpm", "--query", "--queryformat", _RPM_FORMAT], owners)
    for record in filter(None, "\n".join(lines_of_packages).replace("\n ", "\0").split("\n")):
        head, *files = record.split("\0")
        name, version, architecture = head.split("\t")
        yield Installed(Purl(kind, system.get("ID"), name, version, (("arch", architecture),)), tuple(files))


def _ask(command: list[str], arguments: Collection[str]) -> list[str]:
    """Both programs fail when one of the files has no owner, and still answer for the others."""
    if not (arguments and shutil.which(command[0])):
        return []
    environment = {**os.environ, "LC_ALL": "C"}
    run = subprocess.run([*command, "--", *sorted(arguments)], capture_output=True, env=environment)
    return os.fsdecode(run.stdout).splitlines()

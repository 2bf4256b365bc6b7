"""Finding libraries on this machine, as the dynamic loader would."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from rocmbundle.bundle.closure import Binary, Need
from rocmbundle.bundle.relocation import ORIGIN
from rocmbundle.bundle.supply import SystemLibraries
from rocmbundle.elf.reader import read_elf
from rocmbundle.model.package import Found

_VARIABLES = ("AUDITWHEEL_LD_LIBRARY_PATH", "LD_LIBRARY_PATH")
_DEFAULT_FOLDERS = (
    "/lib64",
    "/usr/lib64",
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib",
    "/usr/lib",
)
# Entries with a hwcap after the architecture are builds for newer processors, which users may not have.
_CACHE_LINE = re.compile(rb"^\s*(\S+) \(libc6,x86-64(?:, OS ABI[^)]*)?\) => (.+)$", re.MULTILINE)


class Host:
    """In the order of ld.so(8): DT_RPATH, $LD_LIBRARY_PATH, DT_RUNPATH, the cache, the default folders."""

    miss = "not on this machine's library path"

    def __init__(self, environ: Mapping[str, str], only: Sequence[str] = ()) -> None:
        """`only` replaces all but the binaries' own search paths."""
        entries = ":".join(environ.get(name, "") for name in _VARIABLES)
        self._library_path = [*only] or [entry for entry in re.split("[:;]", entries) if entry]
        self._has_defaults = not only

    def find(self, needs: list[Need]) -> dict[str, Found]:
        found = {}
        for need in needs:
            # The loader, too, passes over a file for another architecture.
            usable = (path for path in self._candidates(need) if os.path.isfile(path) and read_elf(path))
            if source := next(usable, None):
                found[need.name] = Found(source)
        return found

    def as_system(self) -> SystemLibraries:
        return SystemLibraries("host", self.find, self.miss)

    def _candidates(self, need: Need) -> Iterator[Path]:
        if "/" in need.name:
            yield Path(need.name)
            return
        folders = []
        binary = None if need.needer.elf.runpath else need.needer
        while binary:
            folders += [] if binary.elf.runpath else _expand(binary, binary.elf.rpath)
            binary = binary.needer
        folders += self._library_path + _expand(need.needer, need.needer.elf.runpath)
        yield from (Path(folder, need.name) for folder in folders)
        if self._has_defaults:
            yield from self._loader_cache[need.name]
            yield from (Path(folder, need.name) for folder in _DEFAULT_FOLDERS)

    @cached_property
    def _loader_cache(self) -> defaultdict[str, list[Path]]:
        paths = defaultdict(list)
        if ldconfig := shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin"):
            listing = subprocess.run([ldconfig, "-p"], capture_output=True, env={}, check=False).stdout
            for name, path in _CACHE_LINE.findall(listing):
                paths[os.fsdecode(name)].append(Path(os.fsdecode(path)))
        return paths


def _expand(binary: Binary, entries: tuple[str, ...]) -> list[str]:
    """The absolute folders of a search path. $ORIGIN means nothing for a file that is still in a wheel."""
    if binary.origin:
        origin = str(binary.origin.absolute())
        entries = tuple(ORIGIN.sub(lambda _: origin, entry) for entry in entries)
    return [entry for entry in entries if entry.startswith("/")]

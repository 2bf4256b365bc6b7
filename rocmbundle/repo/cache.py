"""The cache's folder. All in it is named by a hash, and nothing depends on where it lies or on dates."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import platformdirs

from rocmbundle.model.errors import explaining_os_errors
from rocmbundle.model.files import locked
from rocmbundle.model.package import Package
from rocmbundle.repo.sealed import read_sealed, write_sealed
from rocmbundle.repo.summary import Summary

_LAYOUT = "v3"
# All that any layout has had. The folder may be one that holds other things too.
_OURS = re.compile(r"v\d+/(bundles|indexes|locks|packages|pieces|pins)/\.?[0-9a-f]{64}(\.partial)?")


class Cache:
    """Safe for parallel runs. An entry is checked each time it is used, and made again when damaged."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        chosen = environ.get("ROCMBUNDLE_CACHE", "").strip()
        base = Path(os.path.expanduser(chosen)) if chosen else platformdirs.user_cache_path("rocmbundle")
        self.folder = base.absolute()
        self.layout = layout = self.folder / _LAYOUT
        # Such as one that is part of a container's image. It serves what it has.
        self._is_read_only = layout.is_dir() and not os.access(layout, os.W_OK)

    @contextmanager
    def in_use(self, *, alone: bool = False) -> Iterator[None]:
        """Keeps clean() away while a run reads from the cache."""
        with ExitStack() as stack:
            with self._explaining():
                stack.enter_context(self._locked("in-use", "the cache", shared=not alone))
            yield

    @contextmanager
    def entry(self, kind: str, key: str, label: str = "an index") -> Iterator[Path]:
        """The place of an entry, which nobody else uses during the block."""
        path = self.place(kind, key)
        with self._explaining(), self._locked(f"locks/{path.name}", label):
            path.parent.mkdir(exist_ok=True)
            yield path

    def place(self, kind: str, key: str) -> Path:
        return self.layout / kind / hashlib.sha256(os.fsencode(key)).hexdigest()

    def summary(self, origin: str, checksum: str, download: Callable[[], Summary]) -> Summary:
        """Of the index with this checksum. Only the latest is kept, since a distribution's changes daily."""
        label = f"{checksum}\n".encode()
        with self.entry("indexes", origin) as path:
            with suppress(OSError, ValueError):
                if (data := read_sealed(path)).startswith(label):
                    return Summary.from_bytes(data[len(label) :])
            summary = download()
            self._keep(path, label + summary.to_bytes())
            return summary

    def pins(self, scope: str) -> list[Package]:
        """The packages that were last taken from a repository, which serve --offline as its index."""
        with self.entry("pins", scope) as path:
            return _read_pins(path)

    def add_pins(self, scope: str, packages: Iterable[Package]) -> None:
        with self.entry("pins", scope) as path:
            merged = {package.name: package for package in _read_pins(path)}
            for package in packages:
                old = merged.pop(package.name, None)
                if old == package:
                    sonames = tuple({*old.sonames, *package.sonames})
                    package = replace(package, signed_by=package.signed_by or old.signed_by, sonames=sonames)
                merged = {package.name: package, **merged}
            records = [package.to_record() for package in merged.values()]
            self._keep(path, json.dumps(records).encode())

    def piece(self, key: str, compress: Callable[[], bytearray]) -> bytes | bytearray:
        """A compressed piece of a file. The cache only saves time here, so no trouble with it is an error."""
        path = self.place("pieces", key)
        with suppress(OSError, ValueError):
            return read_sealed(path)
        data = compress()
        with suppress(OSError):
            self._make_folder(path.parent)
            write_sealed(path, data)
        return data

    def size(self) -> int:
        """In bytes."""
        size = 0
        for entry in self._entries():
            for path in (entry, *entry.rglob("*")):
                with suppress(FileNotFoundError):  # a run may be at work
                    size += 0 if path.is_dir() else path.lstat().st_size
        return size

    def clean(self) -> int:
        """Wait for the runs that use it, delete every entry, and return how many bytes they had."""
        if not self._entries():
            return 0
        with self.in_use(alone=True), self._explaining():
            size = self.size()
            for entry in self._entries():
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink(missing_ok=True)
        return size

    def _locked(self, name: str, label: str, *, shared: bool = False) -> AbstractContextManager[None]:
        if self._is_read_only:
            return nullcontext()
        path = self.layout / name
        self._make_folder(path.parent)
        return locked(path, label, shared=shared)

    def _make_folder(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if not (rule := self.layout / ".gitignore").exists():  # the cache may lie in a project
            rule.write_bytes(b"*\n")

    def _keep(self, path: Path, data: bytes) -> None:
        if not self._is_read_only:
            write_sealed(path, data)

    def _entries(self) -> list[Path]:
        paths = self.folder.glob("v*/*/*")
        return [path for path in paths if _OURS.fullmatch(str(path.relative_to(self.folder)))]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        with explaining_os_errors(f"use the cache in {self.folder}, which $ROCMBUNDLE_CACHE can move"):
            yield


def _read_pins(path: Path) -> list[Package]:
    try:
        return list(map(Package.from_record, json.loads(read_sealed(path))))
    except (OSError, ValueError):
        return []

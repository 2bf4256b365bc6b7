"""An sdist with the lock in it, and no bundle."""

from __future__ import annotations

import copy
import gzip
import io
import logging
import os
import posixpath
import shutil
import tarfile
from collections.abc import Collection
from email.message import Message
from email.parser import HeaderParser
from functools import cache
from pathlib import Path

from rocmbundle.bundle.description import Description
from rocmbundle.model import lock
from rocmbundle.model.errors import BundleError, listing
from rocmbundle.model.files import replacing
from rocmbundle.model.options import gather_options
from rocmbundle.repo.cache import Cache
from rocmbundle.runtime.errors import UsageError
from rocmbundle.runtime.places import BUNDLE_FOLDER

log = logging.getLogger(__name__)

_METADATA = "PKG-INFO"


def write_sdist(built: Path, output: Path, project: Path) -> None:
    """A wheel is often built from the sdist, and would ignore a lock that is not there."""
    cache_folder = Cache(os.environ).layout
    has_lock = (project / lock.FILE_NAME).is_file()
    if _is_bundle(project / BUNDLE_FOLDER) and not (has_lock or gather_options(project, {}).rocm):
        log.warning(
            "A wheel that is built from the sdist will not see %s, and may get another ROCm.\n"
            "Run `rocmbundle lock`, or set `rocm` in [tool.rocmbundle].",
            BUNDLE_FOLDER,
        )

    @cache
    def is_in_bundle(path: str) -> bool:
        is_ours = _is_bundle(project / path) or project / path == cache_folder
        return bool(path) and (is_in_bundle(posixpath.dirname(path)) or is_ours)

    output.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(built) as source, replacing(output) as file:
        members = {member.name.partition("/")[2]: member for member in source}
        kept = {path: member for path, member in members.items() if not is_in_bundle(path)}
        metadata = _read(source, members.get(_METADATA))
        _check_licences(metadata, members.keys() - kept.keys())
        new = {}
        if has_lock and lock.FILE_NAME not in members:
            new[lock.FILE_NAME] = (project / lock.FILE_NAME).read_bytes()
        if gather_options(project, os.environ).shared:
            new[_METADATA] = _with_dynamic_requirements(metadata)
        if len(kept) == len(members) and not new:
            with built.open("rb") as unchanged:
                shutil.copyfileobj(unchanged, file)
            return
        if len(kept) < len(members):
            log.info("Leaving the fetched ROCm out of the sdist. Exclude it in your backend to save time.")
        with (
            gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as result,
        ):
            for path, member in kept.items():
                if path not in new:
                    result.addfile(member, source.extractfile(member) if member.isreg() else None)
            for name, data in new.items():
                _add_beside(result, members[_METADATA], name, data)


def _read(archive: tarfile.TarFile, metadata: tarfile.TarInfo | None) -> bytes:
    file = archive.extractfile(metadata) if metadata else None
    if file is None:
        raise UsageError(f"the backend has written an sdist with no {_METADATA}. Correct it, or use another.")
    return file.read()


def _check_licences(metadata: bytes, removed: Collection[str]) -> None:
    """PyPI refuses an sdist that lacks a licence file which it names."""
    if named := [path for path in _headers(metadata).get_all("License-File", []) if path in removed]:
        raise UsageError(
            f"`license-files` takes in files of the fetched ROCm, which no sdist holds:\n{listing(named)}\n"
            "Narrow it. The wheel gets ROCm's licences all the same."
        )


def _with_dynamic_requirements(metadata: bytes) -> bytes:
    """From Metadata-Version 2.2 on, a wheel may add a requirement only if the sdist says so (PEP 643)."""
    headers = _headers(metadata)
    is_older = headers.get("Metadata-Version", "").strip() in ("1.0", "1.1", "1.2", "2.0", "2.1")
    if is_older or "requires-dist" in map(str.lower, headers.get_all("Dynamic", [])):
        return metadata
    return metadata.replace(b"\n", b"\nDynamic: Requires-Dist\n", 1)


def _headers(metadata: bytes) -> Message:
    return HeaderParser().parsestr(metadata.decode(errors="replace"))


def _add_beside(archive: tarfile.TarFile, neighbour: tarfile.TarInfo, name: str, data: bytes) -> None:
    """With the neighbour's owner, mode and date, which the backend may have made reproducible."""
    member = copy.copy(neighbour)
    member.name, member.size = f"{posixpath.dirname(neighbour.name)}/{name}", len(data)
    member.pax_headers = {}
    archive.addfile(member, io.BytesIO(data))


def _is_bundle(folder: Path) -> bool:
    try:
        return Description.read(folder) is not None
    except BundleError:  # a bundle.json of the project's own
        return False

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
from functools import cache
from pathlib import Path

from rocmbundle.bundle.description import Description
from rocmbundle.model import lock
from rocmbundle.model.errors import BundleError
from rocmbundle.model.files import replacing
from rocmbundle.model.options import gather_options
from rocmbundle.repo.cache import Cache
from rocmbundle.runtime.places import BUNDLE_FOLDER

log = logging.getLogger(__name__)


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
        kept = [member for path, member in members.items() if not is_in_bundle(path)]
        lacks_lock = has_lock and lock.FILE_NAME not in members
        if len(kept) == len(members) and not lacks_lock:
            with built.open("rb") as unchanged:
                shutil.copyfileobj(unchanged, file)
            return
        if len(kept) < len(members):
            log.info("Leaving the fetched ROCm out of the sdist. Exclude it in your backend to save time.")
        with (
            gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as result,
        ):
            for member in kept:
                result.addfile(member, source.extractfile(member) if member.isreg() else None)
            if lacks_lock:
                _add_beside(result, members["PKG-INFO"], project / lock.FILE_NAME)


def _add_beside(archive: tarfile.TarFile, neighbour: tarfile.TarInfo, path: Path) -> None:
    """With the neighbour's owner, mode and date, which the backend may have made reproducible."""
    data, member = path.read_bytes(), copy.copy(neighbour)
    member.name, member.size = f"{posixpath.dirname(neighbour.name)}/{path.name}", len(data)
    member.pax_headers = {}
    archive.addfile(member, io.BytesIO(data))


def _is_bundle(folder: Path) -> bool:
    try:
        return Description.read(folder) is not None
    except BundleError:  # a bundle.json of the project's own
        return False

"""Unpacked packages in the cache, under their checksums."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import deflate

from rocmbundle.model.content import Content
from rocmbundle.model.manifests import matcher
from rocmbundle.model.package import Member, Package
from rocmbundle.repo.cache import Cache
from rocmbundle.repo.extraction import DATA, Listing, OpenPackage, extract
from rocmbundle.repo.sealed import read_sealed, write_sealed

_LISTING = "listing.json"


@dataclass(frozen=True)
class Unpacked:
    """The wanted files of a package, by their path in it."""

    package: Package
    files: Mapping[str, Member]


def unpack(
    cache: Cache, package: Package, keep: Sequence[str], open_package: OpenPackage, *, signed: bool
) -> Unpacked:
    """The members that match a glob in `keep`. With `signed`, the package's own signature was checked.

    A package has one folder for each selection of files that was ever made of it. None is changed while it is
    whole, since other runs may be reading it.
    """
    signed_as = f"{package.name} {package.version}" if signed else None
    with cache.entry("packages", package.checksum, package.name) as entry:
        partial = entry.with_suffix(".partial")
        for folder in sorted(entry.glob("*")):
            try:
                listing = Listing(**json.loads(read_sealed(folder / _LISTING)))
                if set(keep) <= set(listing.keep) and signed_as in (None, listing.signed_as):
                    _check_files(folder, listing)
                    break
            except (OSError, ValueError):
                _remove(folder)
        else:
            folder = entry / hashlib.sha256(json.dumps([sorted(keep), signed_as]).encode()).hexdigest()[:16]
            _remove(partial)
            partial.mkdir()
            try:
                listing = replace(extract(open_package, keep, partial), signed_as=signed_as)
                write_sealed(partial / _LISTING, json.dumps(vars(listing)).encode())
                if not entry.is_dir():
                    _remove(entry)
                    entry.mkdir()
                partial.rename(folder)
            finally:
                _remove(partial)
    is_wanted = bool if set(keep) == set(listing.keep) else matcher(keep)
    paths = {name: folder / name for name in listing.crcs}
    files = {}
    for name, number in {**listing.names, **listing.aliases}.items():
        if is_wanted(name):
            file, offset, size, executable = listing.places[number]
            files[name] = Member(
                paths[file], executable, name in listing.aliases, (offset, size) if file == DATA else None
            )
    return Unpacked(replace(package, signed_by=listing.signed_by) if signed else package, files)


def _check_files(folder: Path, listing: Listing) -> None:
    for name, expected in listing.crcs.items():
        crc = 0
        for chunk in Content.of_file(folder / name).chunks():
            crc = deflate.crc32(chunk, crc)
        if crc != expected:
            raise ValueError("damaged file")


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()  # damage may have made it a file

"""The cache: indexes, and the wanted files of each package, keyed by the package's checksum."""

from __future__ import annotations

import fnmatch
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import deflate
import platformdirs
from filelock import FileLock

from rocmbundle.model.content import Content
from rocmbundle.model.errors import TransferError, explaining_os_errors
from rocmbundle.model.package import Package
from rocmbundle.repo import rpm
from rocmbundle.repo.links import with_aliases
from rocmbundle.repo.streams import FormatError, checked, drain
from rocmbundle.repo.yum import LARGEST_PACKAGE, IndexFile

_LAYOUT = "v1"
_LISTING = "listing.json"

Download = Callable[[], Iterable[bytes]]


@dataclass(frozen=True)
class Unpacked:
    """The wanted files of a package, by their path in it. A link appears as the file that it leads to."""

    package: Package
    files: Mapping[str, Path]


class Cache:
    """Safe for parallel runs. An entry is checked each time it is used, and made again when damaged."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        chosen = environ.get("ROCMBUNDLE_CACHE", "").strip()
        base = Path(os.path.expanduser(chosen)) if chosen else platformdirs.user_cache_path("rocmbundle")
        self._folder = base.absolute() / _LAYOUT

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        with FileLock(self._entry("locks", key)):
            yield

    @contextmanager
    def index(self, folder: str, file: IndexFile, download: Download) -> Iterator[Iterator[bytes]]:
        """The packed index of a repository. Only its latest is kept, since a distribution's changes daily."""
        path = self._entry("indexes", folder)

        def chunks() -> Iterator[bytes]:
            return map(bytes, Content.of_file(path).chunks())

        with self.lock(folder):
            try:
                drain(checked(chunks(), file.size, file.checksum, str(path)))
            except (OSError, TransferError):
                partial = path.with_suffix(".partial")
                try:
                    with partial.open("wb") as output:
                        output.writelines(download())
                    partial.replace(path)
                finally:
                    partial.unlink(missing_ok=True)
            yield chunks()

    def unpack(self, package: Package, keep: Iterable[str], download: Download) -> Unpacked:
        """The members that match a glob in `keep`. `download` must raise unless its bytes were right."""
        patterns = sorted(keep)
        key = " ".join([package.checksum, *patterns])
        entry = self._entry("packages", key)
        with self.lock(key):
            with suppress(OSError, ValueError):
                return Unpacked(package, _read_entry(entry))
            wanted = re.compile("|".join(map(fnmatch.translate, patterns)))
            partial = entry.with_suffix(".partial")
            for stale in (entry, partial):
                shutil.rmtree(stale, ignore_errors=True)
            partial.mkdir()
            try:
                names = _write_entry(partial, iter(download()), lambda name: bool(wanted.match(name)))
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        return Unpacked(package, {name: entry / str(number) for name, number in names.items()})

    def _entry(self, kind: str, key: str) -> Path:
        with explaining_os_errors("use the cache, which $ROCMBUNDLE_CACHE can move"):
            (self._folder / kind).mkdir(parents=True, exist_ok=True)
        return self._folder / kind / hashlib.sha256(os.fsencode(key)).hexdigest()


def _write_entry(folder: Path, chunks: Iterator[bytes], is_wanted: Callable[[str], bool]) -> dict[str, int]:
    """Files are stored under numbers, so that no name in a package decides where anything is written."""
    numbers: dict[str, int] = {}
    links = {}
    crcs: list[int] = []
    room = LARGEST_PACKAGE
    try:
        for member in rpm.read_members(chunks, is_wanted):
            if isinstance(member, rpm.Link):
                links[member.name] = member.target
                continue
            room -= member.size
            if room < 0:
                raise FormatError(f"it unpacks to more than {LARGEST_PACKAGE >> 30} GiB")
            numbers.update(dict.fromkeys(member.names, len(crcs)))
            crc = 0
            with (folder / str(len(crcs))).open("wb") as output:
                for piece in member.data:
                    output.write(piece)
                    crc = deflate.crc32(piece, crc)
            crcs.append(crc)
    except FormatError:
        drain(chunks)  # if the checksum is wrong too, that is the cause to report
        raise
    names = with_aliases(numbers, links, is_wanted)
    listing = json.dumps({"names": names, "crcs": crcs}).encode()
    (folder / _LISTING).write_bytes(b"%d\n%s" % (deflate.crc32(listing), listing))
    return names


def _read_entry(folder: Path) -> dict[str, Path]:
    stated, _, text = (folder / _LISTING).read_bytes().partition(b"\n")
    if int(stated) != deflate.crc32(text):
        raise ValueError("damaged listing")
    listing = json.loads(text)
    for number, expected in enumerate(listing["crcs"]):
        crc = 0
        for chunk in Content.of_file(folder / str(number)).chunks():
            crc = deflate.crc32(chunk, crc)
        if crc != expected:
            raise ValueError("damaged file")
    return {name: folder / str(number) for name, number in listing["names"].items()}

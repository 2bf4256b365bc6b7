"""An input wheel: its name, its metadata and the bytes of its members."""

from __future__ import annotations

import os
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from email.message import Message
from email.parser import HeaderParser
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from isal import isal_zlib
from packaging.utils import canonicalize_name

from rocmbundle.model.content import READ_SIZE, read_range
from rocmbundle.model.errors import WheelError
from rocmbundle.wheel.name import WheelName
from rocmbundle.wheel.zipwriter import LOCAL_HEADER, LOCAL_SIGNATURE

MOST_MEMBERS = 1_000_000
LARGEST_UNPACKED = 256 << 30
LARGEST_TEXT = 256 << 20  # RECORD, METADATA, WHEEL or an __init__.py
_ENCRYPTED = 1
_PROJECT_NAME = re.compile(r"\s*([\w.-]+)")
_PURELIB_DATA = re.compile(r"[^/]+\.data/purelib/")
_SITE_PACKAGES_DATA = re.compile(r"^[^/]+\.data/(?:platlib|purelib)/")


class Wheel:
    """An open wheel. Any thread may read its members."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self._descriptor = file.fileno()
        try:
            self.name = WheelName.parse(path.name)
        except ValueError:
            raise self.invalid("its name is not of the form NAME-VERSION-PYTHON-ABI-PLATFORM.whl") from None
        try:
            with zipfile.ZipFile(file) as archive:
                infos = archive.infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            raise self.invalid("it is not a zip archive, or is cut short") from None
        self._check_members(infos)
        self.members = {info.filename: info for info in infos}
        folders = {name.partition("/")[0] for name in self.members if "/" in name}
        dist_infos = [folder for folder in folders if folder.endswith(".dist-info")]
        if len(dist_infos) != 1:
            raise self.invalid(f"it has {len(dist_infos)} .dist-info folders instead of one")
        self.dist_info = dist_infos[0]

    def invalid(self, why: str) -> WheelError:
        return WheelError(
            f"{self.path} is not a valid wheel: {why}.\nPass a .whl file as the build wrote it."
        )

    def merge_purelib(self) -> dict[str, str]:
        """Move .data/purelib to the top, or a package could land apart from what we add to it.

        Returns the new name of each member that has moved.
        """
        moves = {name: installed_path(name) for name in self.members if _PURELIB_DATA.match(name)}
        moves = {old: new for old, new in moves.items() if new and not new.endswith("/")}
        if twice := [new for new in moves.values() if new in self.members]:
            raise self.invalid(f"it would install {twice[0]} twice")
        self.members = {moves.get(name, name): info for name, info in self.members.items()}
        return moves

    def forget(self, names: Collection[str]) -> None:
        """Go on as if it did not have these members."""
        self.members = {name: info for name, info in self.members.items() if name not in names}

    @property
    def installed_files(self) -> dict[str, str]:
        """The name of each file in the archive, by its installed path."""
        return {installed_path(name): name for name in self.members if not name.endswith("/")}

    @cached_property
    def requirements(self) -> list[tuple[str, str]]:
        """Each project that it requires, and the text after its name."""
        matches = map(_PROJECT_NAME.match, self.headers("METADATA").get_all("Requires-Dist", []))
        return [(canonicalize_name(match[1]), match.string[match.end() :]) for match in matches if match]

    def headers(self, name: str) -> Message:
        return HeaderParser().parsestr(self.dist_info_text(name))

    def dist_info_text(self, name: str) -> str:
        path = f"{self.dist_info}/{name}"
        if path not in self.members:
            raise self.invalid(f"it lacks {path}")
        try:
            return self.read(path).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise self.invalid(f"{path} is not UTF-8") from None

    def read(self, name: str) -> bytes:
        if self.members[name].file_size > LARGEST_TEXT:
            raise self.invalid(f"{name} is larger than {LARGEST_TEXT >> 20} MiB")
        return b"".join(self.unpacked(self.members[name]))

    def packed(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        """A member's bytes as they are in the archive."""
        header = os.pread(self._descriptor, LOCAL_HEADER.size, info.header_offset)
        if len(header) < LOCAL_HEADER.size or not header.startswith(LOCAL_SIGNATURE):
            raise self.invalid(f"{info.filename} is damaged")
        *_, name_size, extra_size = LOCAL_HEADER.unpack(header)
        start = info.header_offset + LOCAL_HEADER.size + name_size + extra_size
        yield from read_range(self._descriptor, start, info.compress_size)

    def unpacked(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        """A member's content. Its size and CRC are checked at the end."""
        chunks = self.packed(info)
        size = crc = 0
        try:
            for chunk in chunks if info.compress_type == zipfile.ZIP_STORED else _inflate(chunks):
                size += len(chunk)
                if size > info.file_size:
                    break
                crc = isal_zlib.crc32(chunk, crc)
                yield chunk
        except isal_zlib.error:  # type: ignore[misc]
            size = -1
        if (size, crc) != (info.file_size, info.CRC):
            raise self.invalid(f"{info.filename} is damaged")

    def _check_members(self, infos: list[zipfile.ZipInfo]) -> None:
        if len(infos) > MOST_MEMBERS or sum(info.file_size for info in infos) > LARGEST_UNPACKED:
            raise self.invalid(
                f"it has over {MOST_MEMBERS:,} members or unpacks to over {LARGEST_UNPACKED >> 30} GiB"
            )
        size = os.fstat(self._descriptor).st_size
        if sum(info.compress_size for info in infos) > size:
            raise self.invalid("its members overlap")
        for name, count in Counter(info.filename for info in infos).items():
            if count > 1:
                raise self.invalid(f"it holds {name} {count} times")
            if not name or name.startswith("/") or ".." in name.split("/"):
                raise self.invalid(f"its member {name!r} would be installed outside it")
        for info in infos:
            if not 0 <= info.header_offset < size:
                raise self.invalid(f"{info.filename} is damaged")
            if info.flag_bits & _ENCRYPTED or info.compress_type not in (
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            ):
                raise self.invalid(
                    f"{info.filename} is encrypted, or compressed by another method than deflate"
                )


@contextmanager
def open_wheel(path: Path) -> Iterator[Wheel]:
    with path.open("rb") as file:
        yield Wheel(path, file)


def installed_path(name: str) -> str:
    """Where a member lands, relative to site-packages. One that lands elsewhere keeps its name."""
    return _SITE_PACKAGES_DATA.sub("", name)


def is_executable(info: zipfile.ZipInfo) -> bool:
    return bool(info.external_attr >> 16 & 0o111)


def lands_elsewhere(path: str) -> bool:
    """Whether an installed path is a script, header or data file, whose place only the installer knows."""
    top, slash, _ = path.partition("/")
    return bool(slash) and top.endswith(".data")


def _inflate(chunks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(-15)
    for chunk in chunks:
        yield inflater.decompress(chunk, READ_SIZE)
        while inflater.unconsumed_tail and not inflater.eof:
            yield inflater.decompress(inflater.unconsumed_tail, READ_SIZE)
    yield inflater.flush()

"""Writing a changed copy of a wheel."""

from __future__ import annotations

import os
import secrets
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipInfo

from rocmbundle.model.content import Content, Digest
from rocmbundle.model.progress import Advance
from rocmbundle.runtime.errors import UsageError
from rocmbundle.wheel.reader import Wheel
from rocmbundle.wheel.record import format_record
from rocmbundle.wheel.zipwriter import Entry, Timestamp, ZipWriter

_FIRST_ZIP_SECOND, _LAST_ZIP_SECOND = 315532800, 4354819199  # 1980 to 2107


class WheelWriter:
    """Adds members and remembers their hashes for RECORD."""

    def __init__(self, source: Wheel, archive: ZipWriter, timestamp: Timestamp | None) -> None:
        self._source = source
        self._archive = archive
        self._fixed_time = timestamp
        # New members take the input's date, so that the same input gives the same bytes.
        self._new_time = timestamp or source.members[f"{source.dist_info}/RECORD"].date_time
        self._digests: dict[str, Digest] = {}

    def copy(self, names: Collection[str], digests: Mapping[str, Digest]) -> None:
        """Copy members as they are packed."""
        for name in names:
            info = self._source.members[name]
            entry = Entry(
                name=name,
                timestamp=self._fixed_time or info.date_time,
                mode=_mode(_is_executable(info)),
                size=info.file_size,
                method=info.compress_type,
                crc=info.CRC,
                packed_size=info.compress_size,
            )
            self._archive.copy(entry, self._source.packed(info))
            self._digests[name] = digests[name]

    def add(self, name: str, content: Content, *, executable: bool = False) -> Digest:
        """Add a member. One that replaces a member of the input keeps that one's mode."""
        if name in self._source.members:
            executable = _is_executable(self._source.members[name])
        self._digests[name] = self._archive.add(name, content, self._new_time, _mode(executable))
        return self._digests[name]

    def finish(self) -> None:
        name = f"{self._source.dist_info}/RECORD"
        self.add(name, Content.of_bytes(format_record(self._digests, name)))
        self._archive.finish()


@contextmanager
def writing_wheel(
    path: Path, source: Wheel, timestamp: Timestamp | None, pool: Executor, advance: Advance
) -> Iterator[WheelWriter]:
    """The file gets its name only when the block has succeeded and RECORD is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".rocmbundle-{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            writer = WheelWriter(source, ZipWriter(file, pool, advance), timestamp)
            yield writer
            writer.finish()
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def source_date(environ: Mapping[str, str]) -> Timestamp | None:
    text = environ.get("SOURCE_DATE_EPOCH", "").strip()
    if not text:
        return None
    try:
        return time.gmtime(min(max(int(text), _FIRST_ZIP_SECOND), _LAST_ZIP_SECOND))[:6]
    except ValueError:
        raise UsageError(f"$SOURCE_DATE_EPOCH must be a whole number of seconds, not {text!r}") from None


def _is_executable(info: ZipInfo) -> bool:
    return bool(info.external_attr >> 16 & 0o111)


def _mode(executable: bool) -> int:
    """Installers keep only the execute bit, so the build's umask need not show in the result."""
    return stat.S_IFREG | (0o755 if executable else 0o644)

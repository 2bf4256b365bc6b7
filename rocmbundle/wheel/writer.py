"""Writing a new wheel, or a changed copy of one."""

from __future__ import annotations

import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from zipfile import ZIP_STORED

from rocmbundle.model.content import Content, Digest
from rocmbundle.runtime.errors import UsageError
from rocmbundle.wheel.compression import PIECE_SIZE
from rocmbundle.wheel.reader import Wheel, is_executable
from rocmbundle.wheel.record import format_record
from rocmbundle.wheel.zipwriter import Entry, PieceCache, Timestamp, ZipWriter

_FIRST_ZIP_SECOND, _LAST_ZIP_SECOND = 315532800, 4354819199  # 1980 to 2107


class WheelWriter:
    """Adds members and remembers their hashes for RECORD."""

    def __init__(self, dist_info: str, archive: ZipWriter, timestamp: Timestamp) -> None:
        self.digests: dict[str, Digest] = {}
        self._dist_info = dist_info
        self._archive = archive
        self._new_time = timestamp

    def add(
        self, name: str, content: Content, *, executable: bool = False, cache: PieceCache | None = None
    ) -> None:
        entry = Entry(name, self._new_time, _mode(executable), content.size)
        self.digests[name] = self._archive.add(entry, content.chunks(PIECE_SIZE), cache)

    def add_packed(self, entry: Entry, packed: Iterable[bytes], digest: Digest) -> None:
        self._archive.copy(entry, packed)
        self.digests[entry.name] = digest

    def finish(self) -> None:
        name = f"{self._dist_info}/RECORD"
        self.add(name, Content.of_bytes(format_record(self.digests, name)))
        self._archive.finish()


class WheelCopier(WheelWriter):
    """Writes a changed copy of a wheel."""

    def __init__(self, source: Wheel, archive: ZipWriter, timestamp: Timestamp | None) -> None:
        # New members take the input's date, so that the same input gives the same bytes.
        new_time = timestamp or source.members[f"{source.dist_info}/RECORD"].date_time
        super().__init__(source.dist_info, archive, new_time)
        self._source = source
        self._fixed_time = timestamp

    def copy(self, name: str, digest: Digest, *, repack: bool) -> None:
        """Copy a member as it is packed, unless it is to be repacked or was not compressed at all."""
        info = self._source.members[name]
        entry = Entry(name, self._fixed_time or info.date_time, _mode(is_executable(info)), info.file_size)
        if repack or (info.compress_type == ZIP_STORED and info.file_size):
            self._archive.add(entry, _in_pieces(self._source.unpacked(info)))
        else:
            entry.method, entry.crc, entry.packed_size = info.compress_type, info.CRC, info.compress_size
            self._archive.copy(entry, self._source.packed(info))
        self.digests[name] = digest

    def add(
        self, name: str, content: Content, *, executable: bool = False, cache: PieceCache | None = None
    ) -> None:
        """Add a member. One that replaces a member of the input keeps that one's mode."""
        if name in self._source.members:
            executable = is_executable(self._source.members[name])
        super().add(name, content, executable=executable, cache=cache)


def source_date(environ: Mapping[str, str]) -> Timestamp | None:
    text = environ.get("SOURCE_DATE_EPOCH", "").strip()
    if not text:
        return None
    try:
        return time.gmtime(min(max(int(text), _FIRST_ZIP_SECOND), _LAST_ZIP_SECOND))[:6]
    except ValueError:
        raise UsageError(f"$SOURCE_DATE_EPOCH must be a whole number of seconds, not {text!r}") from None


def _in_pieces(chunks: Iterable[bytes]) -> Iterator[bytearray]:
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= PIECE_SIZE:
            yield held[:PIECE_SIZE]
            del held[:PIECE_SIZE]
    if held:
        yield held


def _mode(executable: bool) -> int:
    """Installers keep only the execute bit, so the build's umask need not show in the result."""
    return stat.S_IFREG | (0o755 if executable else 0o644)

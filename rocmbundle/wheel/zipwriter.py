"""A zip writer that takes members already compressed, and compresses new ones on all cores.

zipfile can do neither. Every header is written afresh, since uv refuses stale Zip64 fields.
"""

from __future__ import annotations

import hashlib
import os
import struct
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED

import deflate

from rocmbundle.model.content import Digest
from rocmbundle.model.progress import Advance
from rocmbundle.wheel.compression import compress_piece

Timestamp = tuple[int, int, int, int, int, int]
# Gives what the function made under that key before, or calls it.
PieceCache = Callable[[str, Callable[[], bytearray]], bytes | bytearray]

LOCAL_HEADER = struct.Struct("<4s5H3I2H")
LOCAL_SIGNATURE = b"PK\3\4"
# More would need more memory than it saves time: one thread reads and hashes about as fast as these compress.
WORKERS = min(len(os.sched_getaffinity(0)), 16)
_MOST_PIECES_WAITING = 2 * WORKERS
_WORTH_CACHING = 32 << 10
_FULL_32, _FULL_16 = 0xFFFFFFFF, 0xFFFF
# Short of 4 GiB, because a header is written before it is known whether compression made the member larger.
_ZIP64_FROM = 0xF0000000
_VERSION, _VERSION_ZIP64, _MADE_ON_UNIX = 20, 45, 3 << 8
_UTF8_NAME = 0x800


@dataclass(slots=True)
class Entry:
    name: str
    timestamp: Timestamp
    mode: int  # with the file type, without which pip drops the execute bits
    size: int
    method: int = ZIP_DEFLATED
    crc: int = 0
    packed_size: int = 0
    offset: int | None = None

    def local_header(self) -> bytes:
        return self._header(LOCAL_SIGNATURE, [], b"")

    def central_header(self) -> bytes:
        offset = self.offset or 0
        is_far = offset >= _ZIP64_FROM
        tail = struct.pack("<3H2I", 0, 0, 0, self.mode << 16, _FULL_32 if is_far else offset)
        start = struct.pack("<4sH", b"PK\1\2", _MADE_ON_UNIX | _VERSION_ZIP64)
        return self._header(start, [offset] if is_far else [], tail)

    def _header(self, start: bytes, wide: list[int], tail: bytes) -> bytes:
        sizes = (self.packed_size, self.size)
        if self.size >= _ZIP64_FROM:
            wide, sizes = [self.size, self.packed_size, *wide], (_FULL_32, _FULL_32)
        extra = struct.pack(f"<2H{len(wide)}Q", 1, 8 * len(wide), *wide) if wide else b""
        name = self.name.encode()
        year, month, day, hour, minute, second = self.timestamp
        fields = struct.pack(
            "<5H3I2H",
            _VERSION_ZIP64 if wide else _VERSION,
            0 if name.isascii() else _UTF8_NAME,
            self.method,
            hour << 11 | minute << 5 | second // 2,
            (year - 1980) << 9 | month << 5 | day,
            self.crc,
            *sizes,
            len(name),
            len(extra),
        )
        return start + fields + tail + name + extra


def is_compressed_already(name: str) -> bool:
    """AOTriton's kernel images are xz streams, alone or in a zip."""
    return "/aotriton.images/" in name and name.endswith((".aks2", ".zip"))


class ZipWriter:
    """Members appear in the order of the calls, and the bytes do not depend on the number of threads."""

    def __init__(self, file: BinaryIO, level: int, pool: Executor, advance: Advance) -> None:
        self.entries: list[Entry] = []
        self.size = 0
        self._file = file
        self._level = level
        self._pool = pool
        self._advance = advance
        self._waiting: deque[tuple[Entry, Future[bytes | bytearray], bool]] = deque()

    def copy(self, entry: Entry, packed: Iterable[bytes]) -> None:
        """Add a member whose compressed bytes, CRC and sizes are known."""
        self._write_waiting(leave=0)
        self._begin(entry)
        self._write(packed)
        self._advance(entry.size)

    def add(
        self, entry: Entry, pieces: Iterable[bytes | bytearray], cache: PieceCache | None = None
    ) -> Digest:
        """Compress a member. All pieces but the last have PIECE_SIZE bytes."""
        is_stored = not self._level or is_compressed_already(entry.name)
        entry.method = ZIP_STORED if is_stored else ZIP_DEFLATED
        digest = hashlib.sha256()
        left = entry.size
        for piece in pieces if left else [b""]:
            left -= len(piece)
            digest.update(piece)
            entry.crc = deflate.crc32(piece, entry.crc)
            # The hash so far stands for the piece, so a key costs no second pass.
            key = f"{digest.hexdigest()} {left} {self._level} {deflate.__version__}"
            pack = partial(bytes, piece) if is_stored else partial(self._pack, piece, not left, key, cache)
            self._waiting.append((entry, self._pool.submit(pack), not left))
            self._write_waiting(leave=_MOST_PIECES_WAITING)
            self._advance(len(piece))
        return Digest(digest.digest(), entry.size)

    def flush(self) -> None:
        """Every member so far is then in `entries` and in the file."""
        self._write_waiting(leave=0)
        self._file.flush()

    def finish(self) -> None:
        self.flush()
        start = self.size
        self._write(entry.central_header() for entry in self.entries)
        end = self.size
        count, size = len(self.entries), end - start
        if count >= _FULL_16 or end >= _ZIP64_FROM:
            versions = (_MADE_ON_UNIX | _VERSION_ZIP64, _VERSION_ZIP64)
            record = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, *versions, 0, 0, count, count, size, start)
            self._write([record, struct.pack("<4sIQI", b"PK\6\7", 0, end, 1)])
        count, size, start = min(count, _FULL_16), min(size, _FULL_32), min(start, _FULL_32)
        self._write([struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, count, count, size, start, 0)])
        self._file.flush()

    def _pack(
        self, piece: bytes | bytearray, last: bool, key: str, cache: PieceCache | None
    ) -> bytes | bytearray:
        compress = partial(compress_piece, piece, self._level, last=last)
        return cache(key, compress) if cache and len(piece) >= _WORTH_CACHING else compress()

    def _write(self, chunks: Iterable[bytes | bytearray]) -> None:
        self.size += sum(map(self._file.write, chunks))

    def _begin(self, entry: Entry) -> None:
        entry.offset = self.size
        self.entries.append(entry)
        self._write([entry.local_header()])

    def _write_waiting(self, *, leave: int) -> None:
        while len(self._waiting) > leave:
            entry, future, is_last = self._waiting.popleft()
            data = future.result()
            entry.packed_size += len(data)
            if entry.offset is None:
                self._begin(entry)
            elif is_last:
                self._file.flush()
                os.pwrite(self._file.fileno(), entry.local_header(), entry.offset)
            self._write([data])

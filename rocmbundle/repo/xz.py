"""The xz container, taken apart so that its blocks can be decoded on several cores.

Its own checks are skipped: all that we decode has a checksum as a whole, and rpm asks for SHA-256, which
liblzma computes slowly. The format is specified in https://tukaani.org/xz/xz-file-format.txt
"""

from __future__ import annotations

import lzma
import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from rocmbundle.repo.decoder import decode
from rocmbundle.repo.streams import FormatError, Reader

MAGIC = b"\xfd7zXZ\0"
LARGEST_DICTIONARY = 128 << 20  # xz -9 needs half of that
_EDGE_SIZE = 12  # of a stream's header, and of its footer
_HAS_PACKED_SIZE, _HAS_SIZE = 0x40, 0x80


class _Allowance:
    """Memory for whole blocks, shared by all streams. Nobody waits for it: a block can also be streamed."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            if size > self._left:
                return False
            self._left -= size
            return True

    def give_back(self, size: int) -> None:
        with self._lock:
            self._left += size


_allowance = _Allowance(160 << 20)


@dataclass(frozen=True)
class _Block:
    filters: list[dict[str, int]]
    packed_size: int | None  # a threaded encoder states both sizes
    size: int | None

    @property
    def memory(self) -> int | None:
        if self.packed_size is None or self.size is None:
            return None
        return self.packed_size + self.size + min(self.size, self.filters[-1]["dict_size"])

    def decode(self, packed: Reader) -> Iterator[bytes]:
        size = 0
        for piece in decode(lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=self.filters), packed):
            size += len(piece)
            if self.size is not None and size > self.size:
                raise FormatError("an xz block is longer than it says")
            yield piece


def decode_stream(packed: Reader) -> Iterator[bytes]:
    header = packed.read(_EDGE_SIZE)
    if not header.startswith(MAGIC):
        raise FormatError("something else follows its xz stream")
    check = header[7] & 0x0F
    check_size = check and 4 << (check - 1) // 3
    with _Decoders() as decoders:
        while header_words := packed.read(1)[0]:
            block = _parse_block(Reader([packed.read(header_words * 4 + 3)]))
            start = packed.position
            yield from decoders.add(block, packed)
            packed.skip((start - packed.position) % 4 + check_size)
        yield from decoders.finish()
    index_start = packed.position - 1
    for _ in range(2 * _read_number(packed)):
        _read_number(packed)
    packed.skip((index_start - packed.position) % 4 + 4 + _EDGE_SIZE)


class _Decoders:
    """Decodes blocks side by side where their sizes are known and memory allows, and yields them in order."""

    def __init__(self) -> None:
        self._cores = len(os.sched_getaffinity(0))
        self._pool = ThreadPoolExecutor(self._cores)
        self._pending: deque[tuple[Future[list[bytes]], int]] = deque()

    def __enter__(self) -> _Decoders:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        _allowance.give_back(sum(memory for _, memory in self._pending))

    def add(self, block: _Block, packed: Reader) -> Iterator[bytes]:
        """Read the block's data, and yield whatever must go out to make room for it."""
        if len(self._pending) > self._cores:
            yield from self._oldest()
        while not (block.memory and _allowance.take(block.memory)):
            if not self._pending:
                yield from block.decode(packed)
                return
            yield from self._oldest()
        try:
            data = Reader(list(packed.pieces(block.packed_size or 0)))
            self._pending.append((self._pool.submit(lambda: list(block.decode(data))), block.memory))
        except BaseException:
            _allowance.give_back(block.memory)
            raise

    def finish(self) -> Iterator[bytes]:
        while self._pending:
            yield from self._oldest()

    def _oldest(self) -> Iterator[bytes]:
        yield from self._pending[0][0].result()
        _allowance.give_back(self._pending.popleft()[1])


def _parse_block(header: Reader) -> _Block:
    flags = header.read(1)[0]
    packed_size = _read_number(header) if flags & _HAS_PACKED_SIZE else None
    size = _read_number(header) if flags & _HAS_SIZE else None
    filters = [_parse_filter(header) for _ in range((flags & 3) + 1)]
    if filters[-1]["id"] != lzma.FILTER_LZMA2:
        raise FormatError("an xz block is damaged")
    return _Block(filters, packed_size, size)


def _parse_filter(header: Reader) -> dict[str, int]:
    kind = _read_number(header)
    setting = int.from_bytes(header.read(_read_number(header))[:4], "little")
    if kind == lzma.FILTER_LZMA2:
        if (dictionary := (2 | setting & 1) << (setting & 63) // 2 + 11) > LARGEST_DICTIONARY:
            raise FormatError(f"its xz dictionary is larger than {LARGEST_DICTIONARY >> 20} MiB")
        return {"id": kind, "dict_size": dictionary}
    if kind == lzma.FILTER_X86:
        return {"id": kind, "start_offset": setting}
    raise FormatError(f"it uses the xz filter {kind:#x}, which is not supported")


def _read_number(packed: Reader) -> int:
    number = 0
    for shift in range(0, 63, 7):
        byte = packed.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise FormatError("an xz number is too long")

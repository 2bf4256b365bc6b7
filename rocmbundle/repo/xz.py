"""The xz container, taken apart so that its blocks can be decoded on several cores.

Its own checks are skipped: all that we decode has a checksum as a whole, and rpm asks for SHA-256, which
liblzma computes slowly. The format is specified in https://tukaani.org/xz/xz-file-format.txt
"""

from __future__ import annotations

import lzma
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from rocmbundle.model.content import READ_SIZE
from rocmbundle.repo.decoder import LARGEST_WINDOW, PIECE_SIZE, Allowance, window
from rocmbundle.repo.streams import FormatError, Reader

if sys.version_info >= (3, 14):  # lzma-mt has no wheels
    from lzma import LZMADecompressor
else:
    # Only for the liblzma 5.8 in its wheels, which decodes 1.4x as fast as the 5.2 to 5.4 of most systems.
    from lzma_mt import LZMADecompressor

MAGIC = b"\xfd7zXZ\0"
_DECODER_MEMORY = LARGEST_WINDOW + (1 << 20)
_EDGE_SIZE = 12  # of a stream's header, and of its footer
_HEADER_WITHOUT_CHECK = lzma.compress(b"", check=lzma.CHECK_NONE, preset=0)[:_EDGE_SIZE]
_HAS_BOTH_SIZES = 0xC0

# For whole blocks. Nobody waits for it: a block can also be streamed.
_allowance = Allowance(160 << 20)


@dataclass(frozen=True)
class _Block:
    header: bytes
    packed_size: int  # only a threaded encoder states the sizes; otherwise they are 0
    size: int

    @classmethod
    def parse(cls, header: bytes) -> _Block:
        if header[1] & _HAS_BOTH_SIZES != _HAS_BOTH_SIZES:
            return cls(header, 0, 0)
        numbers = Reader([header[2:]])
        return cls(header, _read_number(numbers), _read_number(numbers))

    @property
    def memory(self) -> int:
        """With a dictionary, which a threaded encoder makes a third of the block."""
        return self.packed_size + self.size + self.size // 3

    @property
    def dictionary_size(self) -> int:
        """The setting of the last filter, which padding and a checksum follow."""
        setting = self.header[:-4].rstrip(b"\0")[-1]
        return (2 | setting & 1) << setting // 2 + 11

    def decode(self, data: Iterable[bytes | memoryview]) -> Iterator[bytes]:
        """As the first block of a stream that has no checks."""
        decompressor = LZMADecompressor(lzma.FORMAT_XZ, _DECODER_MEMORY)
        decompressor.decompress(_HEADER_WITHOUT_CHECK + self.header)
        size = 0
        for chunk in data:
            while piece := decompressor.decompress(bytes(chunk), PIECE_SIZE):
                size, chunk = size + len(piece), b""
                yield piece
        if self.size not in (0, size):
            raise FormatError("an xz block is shorter than it says")


def decode_stream(packed: Reader) -> Iterator[bytes]:
    header = packed.read(_EDGE_SIZE)
    if not header.startswith(MAGIC):
        raise FormatError("something else follows its xz stream")
    check = header[7] & 0x0F
    check_size = check and 4 << (check - 1) // 3
    with _Decoders() as decoders:
        while header_words := packed.read(1)[0]:
            block = _Block.parse(bytes([header_words]) + packed.read(header_words * 4 + 3))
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
                with window(block.dictionary_size):
                    yield from block.decode(
                        packed.pieces(block.packed_size) if block.memory else _unsized_data(packed)
                    )
                return
            yield from self._oldest()
        try:
            data = list(packed.pieces(block.packed_size))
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


def _unsized_data(packed: Reader) -> Iterator[bytes]:
    """The data of a block that does not state its size: LZMA2 chunks, which each do, and a zero."""
    batch = bytearray()
    while control := packed.read(1)[0]:
        is_packed, has_settings = control >= 0x80, control >= 0xC0
        sizes = packed.read(4 if is_packed else 2)
        batch += bytes([control]) + sizes + packed.read(int.from_bytes(sizes[-2:], "big") + 1 + has_settings)
        if len(batch) >= READ_SIZE:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch) + b"\0"


def _read_number(packed: Reader) -> int:
    number = 0
    for shift in range(0, 63, 7):
        byte = packed.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise FormatError("an xz number is too long")

"""Streams of byte chunks: checking, decompressing and reading them in bounded memory."""

from __future__ import annotations

import bz2
import hashlib
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from isal import igzip_lib

from rocmbundle.model.content import READ_SIZE
from rocmbundle.model.errors import TransferError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\xfd7zXZ\0": lambda: lzma.LZMADecompressor(memlimit=1 << 31),
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
    b"\x1f\x8b": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    b"BZh": bz2.BZ2Decompressor,
}


class FormatError(Exception):
    """A stream is not what it should be. Whoever knows which file it came from adds that."""


class Reader:
    """Takes exact numbers of bytes from a stream of chunks."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._held = memoryview(b"")

    def pieces(self, size: int) -> Iterator[memoryview]:
        while size:
            if not self._held:
                chunk = next(self._chunks, None)
                if chunk is None:
                    raise FormatError("it is cut short")
                self._held = memoryview(chunk)
            piece, self._held = self._held[:size], self._held[size:]
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        return b"".join(self.pieces(size))

    def skip(self, size: int) -> None:
        drain(self.pieces(size))

    def rest(self) -> Iterator[bytes]:
        return chain([bytes(self._held)], self._chunks)


def drain(chunks: Iterable[object]) -> None:
    for _ in chunks:
        pass


def checked(chunks: Iterable[bytes], size: int | None, checksum: str, where: str) -> Iterator[bytes]:
    """Pass a stream on, and raise TransferError at its end unless it had this size and checksum."""
    algorithm, _, expected = checksum.partition(":")
    digest = hashlib.new(algorithm)
    received = 0
    for chunk in chunks:
        received += len(chunk)
        if size is not None and received > size:
            raise TransferError(
                f"{where} is longer than the {size} bytes in the index, so its checksum is wrong"
            )
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != expected:
        length = "" if size in (None, received) else f" ({received} of {size} bytes)"
        raise TransferError(
            f"{where} has the wrong checksum:\n"
            f"  the index says {checksum}\n  the file has   {algorithm}:{digest.hexdigest()}{length}"
        )


def decompressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Undo xz, zstd, gzip or bzip2, told apart by their first bytes. Anything else passes as it is."""
    chunks = iter(chunks)
    start = b""
    while len(start) < max(map(len, _DECOMPRESSORS)) and (chunk := next(chunks, None)) is not None:
        start += chunk
    for magic, new_decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return _decompress(chain([start], chunks), new_decompressor)
    return chain([start], chunks)


def _decompress(chunks: Iterable[bytes], new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    # The libraries' file objects feed 8 kB at a time, and would wait for the GIL after each.
    decompressor = None
    for chunk in chunks:
        data = chunk
        while True:
            if decompressor is None:
                data = data.lstrip(b"\0")  # streams may follow one another, with padding between
                if not data:
                    break
                decompressor = new_decompressor()
            try:
                output = decompressor.decompress(data, READ_SIZE)
            except (lzma.LZMAError, zstd.ZstdError, igzip_lib.IsalError, OSError) as error:  # type: ignore[misc]
                raise FormatError(f"it does not decompress ({error})") from None
            yield output
            if decompressor.eof:
                data, decompressor = decompressor.unused_data, None
            elif decompressor.needs_input and not output:
                break
            else:
                data = b""
    if decompressor is not None:
        raise FormatError("it is cut short")

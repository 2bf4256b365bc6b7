"""Undoing xz, zstd, gzip and bzip2 in bounded memory."""

from __future__ import annotations

import bz2
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from lzma import LZMAError

from isal import igzip_lib

from rocmbundle.repo import xz
from rocmbundle.repo.decoder import decode, window
from rocmbundle.repo.streams import FormatError, Reader

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def _decode_zstd(packed: Reader) -> Iterator[bytes]:
    header = packed.peek(18).ljust(18, b"\0")
    is_one_segment = header[4] & 0x20
    size = zstd.get_frame_info(header).decompressed_size if is_one_segment else None
    with window(size or (8 + header[5] % 8) << header[5] // 8 + 7):
        yield from decode(zstd.ZstdDecompressor(), packed)


# Each reads one stream, and leaves what follows it.
_CODECS: dict[bytes, Callable[[Reader], Iterator[bytes]]] = {
    xz.MAGIC: xz.decode_stream,
    b"\x28\xb5\x2f\xfd": _decode_zstd,
    b"\x1f\x8b": lambda packed: decode(igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP), packed),
    b"BZh": lambda packed: decode(bz2.BZ2Decompressor(), packed),
}


def decompressed(chunks: Iterable[bytes | memoryview]) -> Generator[bytes]:
    """The codec is told by the first bytes, and anything else passes as it is. Raises FormatError."""
    packed = Reader(chunks)
    start = packed.peek(max(map(len, _CODECS)))
    codec = next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)
    if codec is None:
        yield from map(bytes, packed.rest())
        return
    try:
        while not packed.at_end():
            yield from codec(packed)
            packed.skip_zeros()  # streams may follow one another, with padding between
    except (LZMAError, zstd.ZstdError, igzip_lib.IsalError, OSError) as error:  # type: ignore[misc]
        raise FormatError(f"it does not decompress ({error})") from None

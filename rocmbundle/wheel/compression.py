"""Deflate in pieces that any number of threads can work on, and that join into one stream.

libdeflate is several times faster than zlib at the same size, and the chunking codecs (zlib-ng, isal) give
larger wheels. But it can only make whole streams. So each piece is compressed as a stream and then left open:
its last block loses its "final" bit, and an empty stored block brings it to a byte boundary. Finding that
block takes zlib's Z_BLOCK mode, which Python's zlib module does not offer.
"""

from __future__ import annotations

import ctypes
from functools import cache

import deflate

PIECE_SIZE = 2 << 20
DEFAULT_LEVEL = 5  # the lowest that matches zlib's default size; 4 is up to 2.1% larger on LLVM's code
_EMPTY_STORED_BLOCK = b"\0\0\xff\xff"
_BLOCK_HEADER_BITS = 3
_Z_BLOCK = 5
_RAW_DEFLATE = -15
_UNUSED_BITS, _IN_LAST_BLOCK, _AT_BLOCK_END = 63, 64, 128  # parts of z_stream.data_type


class _ZStream(ctypes.Structure):
    _fields_ = (
        ("next_in", ctypes.c_void_p),
        ("avail_in", ctypes.c_uint),
        ("total_in", ctypes.c_ulong),
        ("next_out", ctypes.c_void_p),
        ("avail_out", ctypes.c_uint),
        ("total_out", ctypes.c_ulong),
        ("msg_state_and_allocator", ctypes.c_void_p * 5),
        ("data_type", ctypes.c_int),
        ("adler_and_reserved", ctypes.c_ulong * 2),
    )


def compress_piece(piece: bytes | bytearray, level: int, *, last: bool) -> bytearray:
    """Raw deflate data. The results for a member's pieces, one after another, are its stream."""
    data = deflate.deflate_compress(piece, level)
    if last:
        return data
    start, end = _last_block(data)
    data[start // 8] &= ~(1 << start % 8)
    spare_bits = -end % 8
    data[-1] &= 0xFF >> spare_bits
    data += bytes(spare_bits < _BLOCK_HEADER_BITS) + _EMPTY_STORED_BLOCK
    return data


@cache
def _zlib() -> ctypes.CDLL:
    return ctypes.CDLL("libz.so.1")  # every manylinux system has it


def _last_block(data: bytearray) -> tuple[int, int]:
    """The positions, in bits, where the last block of a stream starts and ends."""
    zlib = _zlib()
    source = (ctypes.c_char * len(data)).from_buffer_copy(data)
    scratch = ctypes.create_string_buffer(1 << 19)
    stream = _ZStream(next_in=ctypes.addressof(source), avail_in=len(data))
    if zlib.inflateInit2_(ctypes.byref(stream), _RAW_DEFLATE, b"1", ctypes.sizeof(stream)):
        raise MemoryError("zlib could not start")
    try:
        start = 0
        while True:
            stream.next_out, stream.avail_out = ctypes.addressof(scratch), len(scratch)
            if status := zlib.inflate(ctypes.byref(stream), _Z_BLOCK):
                raise RuntimeError(f"zlib cannot read what libdeflate wrote (status {status})")
            if stream.data_type & _AT_BLOCK_END:
                position = stream.total_in * 8 - (stream.data_type & _UNUSED_BITS)
                if stream.data_type & _IN_LAST_BLOCK:
                    return start, position
                start = position
    finally:
        zlib.inflateEnd(ctypes.byref(stream))

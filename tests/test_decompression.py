import bz2
import contextlib
import gzip
import lzma
import random
import subprocess
import threading
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import in_chunks, needs_programs
from rocmbundle.repo import decoder, xz
from rocmbundle.repo.decoder import PIECE_SIZE, Allowance
from rocmbundle.repo.decompression import decompressed, zstd
from rocmbundle.repo.streams import FormatError

X86 = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 0}]
CODECS = [
    gzip.compress,
    bz2.compress,
    zstd.compress,
    *(
        lambda data, check=check: lzma.compress(data, preset=0, check=check)
        for check in (lzma.CHECK_NONE, lzma.CHECK_CRC32, lzma.CHECK_CRC64, lzma.CHECK_SHA256)
    ),
    lambda data: lzma.compress(data, filters=X86),
]
TEXT = bytes(random.Random(0).choices(b"\xe8\x00ab", k=100_000))


def xz_tool(data, *options):
    return subprocess.run(["xz", "-0", *options], input=data, capture_output=True, check=True).stdout


@given(
    st.lists(
        st.binary() | st.sampled_from([TEXT[:999], random.Random(0).randbytes(999)]), min_size=1, max_size=3
    ),
    st.sampled_from(CODECS),
    st.integers(1, 200),
    st.sampled_from([b"", bytes(8)]),
)
def test_joined_streams_decompress_in_any_chunking(parts, compress, chunk_size, padding):
    packed = b"".join(compress(part) + padding for part in parts)

    assert b"".join(decompressed(in_chunks(packed, chunk_size))) == b"".join(parts)


@pytest.mark.parametrize("compress", CODECS[:4])
def test_a_stream_that_expands_greatly_comes_in_bounded_chunks(compress):
    sizes = list(map(len, decompressed([compress(bytes(32 << 20))])))

    assert (sum(sizes), max(sizes)) == (32 << 20, PIECE_SIZE)


@needs_programs("xz")
@settings(max_examples=40)
@given(
    st.integers(200, 60_000), st.sampled_from(["-T1", "-T2"]), st.integers(50, 9000), st.integers(0, 99_000)
)
def test_blocks_come_out_in_order_whatever_memory_allows(
    monkeypatch, block_size, threads, chunk_size, memory
):
    monkeypatch.setattr(xz, "_allowance", Allowance(memory))
    packed = xz_tool(TEXT, threads, f"--block-size={block_size}", "--check=sha256")

    assert b"".join(decompressed(in_chunks(packed, chunk_size))) == TEXT
    assert xz._allowance.take(memory)


@needs_programs("xz")
def test_two_blocks_are_decoded_at_the_same_time(monkeypatch):
    meeting, decode = threading.Barrier(2, timeout=30), xz._Block.decode

    def decode_in_company(block, packed):
        meeting.wait()
        return decode(block, packed)

    monkeypatch.setattr(xz._Block, "decode", decode_in_company)
    monkeypatch.setattr(xz.os, "sched_getaffinity", lambda _: {0, 1})

    assert b"".join(decompressed([xz_tool(TEXT, "-T2", "--block-size=25000")])) == TEXT


@needs_programs("xz")
@pytest.mark.parametrize("threads", ["-T1", "-T2"])
def test_damaged_blocks_raise_only_our_error_and_give_their_memory_back(monkeypatch, threads):
    monkeypatch.setattr(xz, "_allowance", Allowance(1 << 20))
    packed = xz_tool(TEXT[:300], threads, "--block-size=100")

    for position in range(len(xz.MAGIC), len(packed)):
        with pytest.raises(FormatError):
            list(decompressed([packed[:position]]))
        for bit in (1, 16, 128):
            with contextlib.suppress(FormatError):
                list(
                    decompressed([packed[:position], bytes([packed[position] ^ bit]), packed[position + 1 :]])
                )
    assert xz._allowance.take(1 << 20)


def test_a_dictionary_that_would_not_fit_in_memory_is_refused():
    packed = bytearray(lzma.compress(b"text", preset=0))
    packed[16] = 36  # 1 GiB
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")

    with pytest.raises(FormatError, match=r"(?i)memory usage limit"):
        list(decompressed([bytes(packed)]))


@pytest.mark.parametrize(("bits", "has_room"), [(23, True), (26, False)])
@pytest.mark.parametrize("codec", ["xz", "zstd"])
def test_only_a_stream_with_a_large_window_makes_others_wait(codec, bits, has_room):
    if codec == "xz":
        packed = lzma.compress(TEXT, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 1 << bits}])
    else:
        compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: bits})
        packed = compressor.compress(TEXT) + compressor.flush()

    def is_all_free():
        is_taken = decoder._windows.take(decoder.LARGEST_WINDOW)
        decoder._windows.give_back(decoder.LARGEST_WINDOW * is_taken)
        return is_taken

    with contextlib.closing(decompressed([packed])) as chunks:
        next(chunks)
        assert is_all_free() == has_room
    assert is_all_free()

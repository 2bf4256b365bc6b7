"""The zip writer, its compression, and the wheel reader."""

import contextlib
import hashlib
import random
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import in_chunks, make_wheel
from rocmbundle.model.errors import WheelError
from rocmbundle.wheel import zipwriter
from rocmbundle.wheel.compression import PIECE_SIZE, compress_piece
from rocmbundle.wheel.reader import open_wheel
from rocmbundle.wheel.scan import scan_members

WHEN = (2024, 5, 6, 7, 8, 10)


def mixture(seed, size):
    """Runs of noise, text and zeros, so that stored, fixed and dynamic blocks all occur."""
    chance = random.Random(seed)
    data = bytearray()
    while len(data) < size:
        run = chance.randint(1, 100_000)
        data += chance.choice([chance.randbytes(run), bytes(run), chance.randbytes(run // 2).hex().encode()])
    return bytes(data[:size])


def write_zip(path, members, threads=2):
    with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
        writer = zipwriter.ZipWriter(file, 5, pool, lambda size: None)
        digests = [
            writer.add(zipwriter.Entry(name, WHEN, 0o100644, len(data)), in_chunks(data, PIECE_SIZE))
            for name, data in members.items()
        ]
        writer.finish()
    return digests


@given(
    st.lists(
        st.binary() | st.builds(mixture, st.integers(), st.integers(1, 400_000)), min_size=1, max_size=4
    ),
    st.integers(1, 9),
)
def test_pieces_join_into_one_deflate_stream(pieces, level):
    joined = b"".join(
        compress_piece(piece, level, last=number == len(pieces)) for number, piece in enumerate(pieces, 1)
    )

    inflater = zlib.decompressobj(-15)
    assert inflater.decompress(joined) == b"".join(pieces)
    assert (inflater.eof, inflater.unused_data) == (True, b"")


@pytest.mark.parametrize("zip64_from", [zipwriter._ZIP64_FROM, 1000], ids=["plain", "zip64"])
def test_members_of_any_size_read_back_the_same_for_any_number_of_threads(tmp_path, monkeypatch, zip64_from):
    monkeypatch.setattr(zipwriter, "_ZIP64_FROM", zip64_from)
    members = {f"é{size}": mixture(size, size) for size in (0, 1, PIECE_SIZE, 2 * PIECE_SIZE + 1, 2)}

    digests = write_zip(tmp_path / "a.zip", members, threads=1)
    write_zip(tmp_path / "b.zip", members, threads=5)

    written = (tmp_path / "a.zip").read_bytes()
    assert written == (tmp_path / "b.zip").read_bytes()
    assert [digest.sha256 for digest in digests] == [
        hashlib.sha256(data).digest() for data in members.values()
    ]
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members
        for info in archive.infolist():
            # uv streams a wheel, and so goes by the local headers, which zipfile ignores.
            crc, packed_size = zipwriter.LOCAL_HEADER.unpack_from(written, info.header_offset)[6:8]
            assert (crc, info.date_time) == (info.CRC, WHEN)
            assert packed_size == (0xFFFFFFFF if info.file_size >= zip64_from else info.compress_size)


def test_more_members_than_sixteen_bits_count(tmp_path):
    with (tmp_path / "a.zip").open("wb") as file:
        writer = zipwriter.ZipWriter(file, 5, None, lambda size: None)
        for number in range(70_000):
            writer.copy(zipwriter.Entry(str(number), WHEN, 0o100644, 0, zipfile.ZIP_STORED), [])
        writer.finish()

    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert len(archive.namelist()) == 70_000
    assert (70_000).to_bytes(8, "little") in (tmp_path / "a.zip").read_bytes()[-100:]


@pytest.mark.parametrize("data", [bytes(20 << 20), mixture(1, 9 << 20)], ids=["zeros", "mixture"])
def test_a_large_member_unpacks_whole(tmp_path, data):
    with open_wheel(make_wheel(tmp_path, {"big": data})) as wheel:
        assert wheel.read("big") == data


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_wheel_is_refused_or_reads_as_it_was(tmp_path, changes):
    path = make_wheel(tmp_path, {"demo/a.py": b"text" * 20})
    data = bytearray(path.read_bytes())
    for position, value in changes:
        data[position % len(data)] = value
    path.write_bytes(data)

    with contextlib.suppress(WheelError), open_wheel(path) as wheel, ThreadPoolExecutor() as pool:
        scanned = scan_members(wheel, tmp_path, pool, lambda size: None)
        assert scanned["demo/a.py"].digest.sha256 == hashlib.sha256(b"text" * 20).digest()

"""Damaged input to each of our parsers ends in a clear error. $FUZZ_SECONDS makes each run that long."""

import gzip
import io
import lzma
import os
import random
import struct
import tarfile
import time
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

import rocmbundle
from helpers import fat_library, make_wheel, offload_bundle
from rocmbundle.bundle.description import Description
from rocmbundle.elf.editor import Edit, apply_edit
from rocmbundle.elf.offload import gpu_targets
from rocmbundle.elf.reader import read_elf
from rocmbundle.model.lock import Lock
from rocmbundle.repo import apt, deb, rpm, tar, yum
from rocmbundle.repo.decompression import decompressed
from rocmbundle.repo.members import File
from rocmbundle.repo.rpm_header import read_header
from rocmbundle.repo.streams import FormatError, Reader
from rocmbundle.runtime.library import Library
from rocmbundle.wheel.reader import open_wheel
from standin import repository, tiny
from standin.apt import deb_bytes
from standin.repository import HardLink, Link

ROUNDS = 200
EXTREMES = [
    bytes(8),
    b"\xff" * 8,
    b"\xff\xff\xff\x7f",
    b"\0\0\0\x80",
    b"\1",
    b"-1",
    b"9" * 30,
    b'""',
    b"[]",
    b"\n",
]


def damage(data, chance):
    """Mostly near the ends and over bytes that are not padding, since that is where structure is."""
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        near = int(chance.expovariate(1 / 400)) % len(data)
        places = [near, len(data) - 1 - near, *(chance.randrange(len(data)) for _ in range(2))]
        chance.shuffle(places)
        start = next((place for place in places if data[place]), places[0])
        new = chance.choice([*EXTREMES, chance.randbytes(1), chance.randbytes(1), chance.randbytes(4)])
        data[start : start + (len(new) if chance.random() < 0.9 else chance.randrange(20))] = new
    return bytes(data[: chance.randrange(len(data)) if chance.random() < 0.03 else None])


def saved(data, name="input"):
    Path(name).write_bytes(data)
    return Path(name)


def read_all(members):
    for member in members:
        if isinstance(member, File):
            sum(map(len, member.data))


def hip_package():
    return next(each for each in tiny.rocm_packages("6.2.0") if each.name == "hip-runtime-amd")


def elf_case(hip, stand_in):
    def parse(data):
        Library(str(saved(data)))
        if read_elf(Path("input")):
            apply_edit(Path("input"), Edit(("$ORIGIN/lib",), "libnew.so", plain_stack=True), "input").digest()

    return hip.read_bytes(), parse


def offload_case(hip, stand_in):
    plain = offload_bundle(["gfx90a:xnack+", "gfx1100"])
    packed = zlib.compress(plain)
    section = (
        plain.ljust(256, b"\0")
        + b"CCOB"
        + struct.pack("<2H2IQ", 2, 0, 24 + len(packed), len(plain), 0)
        + packed
    )
    library = fat_library(section)

    def parse(data):
        gpu_targets(saved(library.replace(section, data.ljust(len(section))[: len(section)])), "input")

    return section, parse


def rpm_case(hip, stand_in):
    def parse(data):
        reader = Reader([data])
        read_all(rpm.read_members(read_header(reader), reader))

    return min(stand_in.glob("amd/rocm/el8/6.2/main/hip-runtime-amd-6*.rpm")).read_bytes(), parse


def cpio_case(hip, stand_in, format="V4"):
    """Compression would let no damage through to it."""
    files = {"opt/a": b"data", "opt/b": Link("a"), **dict.fromkeys(["opt/c", "opt/d"], HardLink(b"x", "one"))}
    reader = Reader([replace(hip_package(), compression="NONE", members=files, format=format).to_bytes()])
    header = read_header(reader)
    return b"".join(reader.rest()), lambda data: read_all(rpm.read_members(header, Reader([data])))


def stripped_cpio_case(hip, stand_in):
    return cpio_case(hip, stand_in, "V6")


def xz_case(hip, stand_in):
    return lzma.compress(b"text " * 50, preset=0) * 2, lambda data: list(decompressed([data]))


def release_case(hip, stand_in):
    return (stand_in / "amd/rocm/apt/6.2/dists/jammy/Release").read_bytes(), lambda data: apt.parse_release(
        data, ""
    )


def deb_case(hip, stand_in):
    return deb_bytes(hip_package()), lambda data: read_all(deb.read_members(Reader([data])))


def tar_case(hip, stand_in):
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("long/" * 30 + "\uff0a"))
        archive.addfile(tarfile.TarInfo("short"))
    return output.getvalue()[:3000], lambda data: read_all(
        tar.read_members([gzip.compress(data + bytes(2048))])
    )


def zip_case(hip, stand_in):
    wheel = make_wheel(Path("dist"), {"demo/__init__.py": b"x = 1\n" * 20})

    def parse(data):
        with open_wheel(saved(data, wheel.name)) as opened:
            [opened.read(name) for name in opened.members]

    return wheel.read_bytes(), parse


def yum_case(hip, stand_in):
    def parse(data):
        index = yum.YumIndex(yum.summarize_primary([data]), "rocm", "main")
        [index.versions(name) for name in index.names("*")]

    return repository.primary_xml([repository.record(hip_package(), "hip.rpm", b"x")] * 2), parse


def repomd_case(hip, stand_in):
    return (
        stand_in / "amd/rocm/el8/6.2/main/repodata/repomd.xml"
    ).read_bytes(), lambda data: yum.parse_repomd(data, "")


def apt_case(hip, stand_in):
    def parse(data):
        index = apt.AptIndex(apt.summarize_packages([data]), "rocm", "main", None)
        [index.versions(name) for name in index.names("*")]

    stanza = "Package: hip\nVersion: 1:6.2-3~22\nArchitecture: amd64\nFilename: a.deb\nSize: 1\n"
    stanza += f"SHA256: {'a' * 64}\n\n"
    return stanza.encode() * 2, parse


def lock_case(hip, stand_in):
    lock = rocmbundle.lock(rocm="6.2", component="rocblas", gpu="gfx942")
    return lock.read_bytes(), lambda data: Lock.read(saved(data)).to_toml()


def description_case(hip, stand_in):
    text = (rocmbundle.fetch(rocm="6.2", component="hsa").path / "bundle.json").read_bytes()
    return text, lambda data: Description.parse(data, "input", "").to_json()


@pytest.mark.parametrize("case", [value for name, value in globals().items() if name.endswith("_case")])
def test_damaged_input_is_read_or_refused(case, hip, stand_in):
    data, parse = case(hip, stand_in)
    parse(data)
    end, chance = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0)), random.Random(0)
    refused = 0

    for number in count():
        if number >= ROUNDS and time.monotonic() > end:
            break
        refused += 1
        with suppress(rocmbundle.RocmBundleError, FormatError):
            parse(damage(data, chance))
            refused -= 1

    assert refused


def test_a_pax_record_of_an_absurd_length_is_refused():
    header = tarfile.TarInfo("pax")
    header.type, header.size = tarfile.XHDTYPE, 40
    archive = header.tobuf() + (b"9" * 30 + b" path=abc\n").ljust(2048, b"\0")

    with pytest.raises(FormatError):
        read_all(tar.read_members([gzip.compress(archive)]))

"""One pass over a wheel's members: check them against RECORD, and set those with machine code aside."""

from __future__ import annotations

import csv
import hashlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from zipfile import ZipInfo

from rocmbundle.elf.offload import COMPRESSED_MAGIC, PLAIN_MAGIC
from rocmbundle.elf.reader import Elf, read_elf
from rocmbundle.model.content import WORTH_A_THREAD, Digest
from rocmbundle.model.errors import WheelError, listing
from rocmbundle.model.progress import Advance
from rocmbundle.runtime.elf.layout import MAGIC
from rocmbundle.wheel.reader import Wheel, installed_path, is_executable
from rocmbundle.wheel.record import ALGORITHMS, format_hash, parse_record

# RECORD is written anew, and a signature of the old one would no longer hold.
UNRECORDED = ("RECORD", "RECORD.jws", "RECORD.p7s")
RECORD_REMEDY = "Build it again. If it was changed on purpose, unzip it and run `wheel pack` on the folder."

# Where to write a member that starts with these bytes, if anywhere.
_Place = Callable[[ZipInfo, bytes], Path | None]


@dataclass(frozen=True)
class Scanned:
    digest: Digest
    agrees_with_record: bool
    copy: Path | None = None
    elf: Elf | None = None  # for dynamically linked x86-64 code


def scan_members(wheel: Wheel, scratch: Path, pool: Executor, advance: Advance) -> Mapping[str, Scanned]:
    """Every file but RECORD, in the archive's order. Raises WheelError when one disagrees with RECORD."""
    numbers = count()

    def place(info: ZipInfo, start: bytes) -> Path | None:
        return (
            scratch / str(next(numbers)) if start.startswith((MAGIC, PLAIN_MAGIC, COMPRESSED_MAGIC)) else None
        )

    scanned, faults = _scan(wheel, place, pool, advance)
    if faults:
        raise WheelError(f"{wheel.path} disagrees with its RECORD:\n{listing(faults)}\n{RECORD_REMEDY}")
    return {
        name: replace(member, elf=read_elf(member.copy, f"{name} in {wheel.path.name}"))
        if member.copy
        else member
        for name, member in scanned.items()
    }


def unpack_members(wheel: Wheel, site: Path, pool: Executor) -> list[str]:
    """Lay every file out as an installer would, and return how they disagree with RECORD."""

    def place(info: ZipInfo, _: bytes) -> Path:
        path = site / installed_path(info.filename)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o755 if is_executable(info) else 0o644)
        return path

    return _scan(wheel, place, pool, lambda _: None)[1]


def _scan(
    wheel: Wheel, place: _Place, pool: Executor, advance: Advance
) -> tuple[dict[str, Scanned], list[str]]:
    try:
        record = parse_record(wheel.dist_info_text("RECORD"))
    except csv.Error as error:
        raise wheel.invalid(f"its RECORD is not CSV ({error})") from None
    skipped = {f"{wheel.dist_info}/{name}" for name in UNRECORDED}
    infos = [info for name, info in wheel.members.items() if not info.is_dir() and name not in skipped]

    def scan(number: int) -> Scanned:
        info = infos[number]
        return _scan_member(wheel, info, record.get(info.filename, ""), place, advance)

    large = [number for number, info in enumerate(infos) if info.file_size >= WORTH_A_THREAD]
    futures = {
        number: pool.submit(scan, number) for number in sorted(large, key=lambda n: -infos[n].file_size)
    }
    small = {number: scan(number) for number in range(len(infos)) if number not in futures}
    scanned = {
        info.filename: small.get(number) or futures[number].result() for number, info in enumerate(infos)
    }

    faults = [
        *(f"{name} is not listed" for name in scanned if name not in record),
        *(
            f"{name} has {'another' if record[name] else 'no'} hash"
            for name, member in scanned.items()
            # Installers list a .pyc with no hash, and some build tools copy that.
            if name in record
            and not member.agrees_with_record
            and (record[name] or not name.endswith(".pyc"))
        ),
        *(
            f"{name} is missing"
            for name in record
            if not (name in wheel.members or name in skipped or name.endswith("/"))
        ),
    ]
    return scanned, faults


def _scan_member(wheel: Wheel, info: ZipInfo, recorded: str, place: _Place, advance: Advance) -> Scanned:
    algorithm = recorded.partition("=")[0] or "sha256"
    if algorithm not in ALGORITHMS:
        raise wheel.invalid(f"its RECORD hashes {info.filename} with {algorithm!r}, which wheels may not use")
    hashes = {name: hashlib.new(name) for name in {"sha256", algorithm}}
    chunks = wheel.unpacked(info)
    start = next(filter(None, chunks), b"")
    copy = place(info, start)
    with copy.open("wb") if copy else nullcontext() as output:
        for chunk in chain([start], chunks):
            if output:
                output.write(chunk)
            for each in hashes.values():
                each.update(chunk)
            advance(len(chunk))
    agrees = recorded == format_hash(algorithm, hashes[algorithm].digest())
    return Scanned(Digest(hashes["sha256"].digest(), info.file_size), agrees, copy)

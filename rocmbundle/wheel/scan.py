"""One pass over a wheel's members: check them against RECORD, and set the ELF files aside."""

from __future__ import annotations

import csv
import hashlib
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipInfo

from rocmbundle.elf.layout import MAGIC
from rocmbundle.elf.reader import Elf, read_elf
from rocmbundle.model.content import Digest
from rocmbundle.model.errors import WheelError, listing
from rocmbundle.model.progress import Advance
from rocmbundle.wheel.reader import Wheel
from rocmbundle.wheel.record import ALGORITHMS, format_hash, parse_record

# RECORD is written anew, and a signature of the old one would no longer hold.
UNRECORDED = ("RECORD", "RECORD.jws", "RECORD.p7s")
# Below this size, handing a member to a thread costs more than reading it.
_WORTH_A_THREAD = 128 << 10


@dataclass(frozen=True)
class Scanned:
    digest: Digest
    agrees_with_record: bool
    copy: Path | None = None  # these two for dynamically linked x86-64 code
    elf: Elf | None = None


def scan_members(wheel: Wheel, scratch: Path, pool: Executor, advance: Advance) -> Mapping[str, Scanned]:
    """Every file but RECORD, in the archive's order. Raises WheelError when one disagrees with RECORD."""
    try:
        record = parse_record(wheel.dist_info_text("RECORD"))
    except csv.Error as error:
        raise wheel.invalid(f"its RECORD is not CSV ({error})") from None
    skipped = {f"{wheel.dist_info}/{name}" for name in UNRECORDED}
    infos = [info for name, info in wheel.members.items() if not info.is_dir() and name not in skipped]

    def scan(number: int) -> Scanned:
        info = infos[number]
        return _scan_member(wheel, info, record.get(info.filename, ""), scratch / str(number), advance)

    large = [number for number, info in enumerate(infos) if info.file_size >= _WORTH_A_THREAD]
    futures = {
        number: pool.submit(scan, number) for number in sorted(large, key=lambda n: -infos[n].file_size)
    }
    small = {number: scan(number) for number in range(len(infos)) if number not in futures}
    scanned = {
        info.filename: small.get(number) or futures[number].result() for number, info in enumerate(infos)
    }

    faults = [
        *(f"{name} has another hash" for name, member in scanned.items() if not member.agrees_with_record),
        *(f"{name} is not listed" for name in scanned if name not in record),
        *(
            f"{name} is missing"
            for name in record
            if not (name in wheel.members or name in skipped or name.endswith("/"))
        ),
    ]
    if faults:
        raise WheelError(
            f"{wheel.path} disagrees with its RECORD:\n{listing(faults)}\n"
            "Build it again. If it was changed on purpose, repack it with `wheel unpack` and `wheel pack`."
        )
    return scanned


def _scan_member(wheel: Wheel, info: ZipInfo, recorded: str, copy: Path, advance: Advance) -> Scanned:
    algorithm = recorded.partition("=")[0] or "sha256"
    if algorithm not in ALGORITHMS:
        raise wheel.invalid(f"its RECORD hashes {info.filename} with {algorithm!r}, which wheels may not use")
    hashes = {name: hashlib.new(name) for name in {"sha256", algorithm}}
    output = None
    size = 0
    with ExitStack() as stack:
        for chunk in wheel.unpacked(info):
            if not size and chunk.startswith(MAGIC):
                output = stack.enter_context(copy.open("wb"))
            if output:
                output.write(chunk)
            for each in hashes.values():
                each.update(chunk)
            size += len(chunk)
            advance(len(chunk))
    elf = read_elf(copy, f"{info.filename} in {wheel.path.name}") if output else None
    agrees = recorded in ("", format_hash(algorithm, hashes[algorithm].digest()))
    return Scanned(Digest(hashes["sha256"].digest(), size), agrees, copy if elf else None, elf)

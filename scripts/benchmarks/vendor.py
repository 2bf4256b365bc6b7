"""`vendor` against auditwheel."""

import base64
import hashlib
import shutil
import sys
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from benchmarks.hook import bench_hook
from benchmarks.timing import Contender, Figures, Targets, apart, compare, run_once
from standin import example, real, wheels

TRITON = f"triton=={wheels.NEWEST_TRITON}"
_ROOT = f"installed/opt/rocm-{real.RELEASE}"
_DEFLATE = """
import concurrent.futures, deflate, os, pathlib
paths = (path for path in pathlib.Path("bundle/lib").iterdir() if not path.is_symlink())
files = [memoryview(path.read_bytes()) for path in paths]
pieces = (data[start : start + (2 << 20)] for data in files for start in range(0, len(data), 2 << 20))
with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(lambda piece: len(deflate.deflate_compress(piece, 5)), pieces))
"""


def against_auditwheel(wheel: Path, *options: str) -> list[Contender]:
    """Both start from the same installed ROCm, and have every library still to edit."""
    root = real.stand_in() / _ROOT
    variables = {
        "ROCMBUNDLE_ROOT": root,
        "LD_LIBRARY_PATH": f"{root}/lib:{real.stand_in()}/installed/usr/lib64",
    }
    repair = ["auditwheel", "repair", wheel, "-w", "out", *options]
    return [
        Contender("auditwheel repair", repair, variables),
        Contender("rocmbundle vendor", ["rocmbundle", "vendor", wheel, "-w", "out", *options], variables),
    ]


def with_triton(wheel: Path, folder: Path) -> None:
    """The example, with all of Triton's files added: 1 GB in a few large libraries and many small files."""
    triton = wheels.wheel(TRITON)
    folder.mkdir()
    with zipfile.ZipFile(wheel) as small, zipfile.ZipFile(triton) as large:
        (record,) = (name for name in small.namelist() if name.endswith("/RECORD"))
        (large_record,) = (name for name in large.namelist() if name.endswith("/RECORD"))
        rows = [
            row for row in large.read(large_record).splitlines(keepends=True) if row.startswith(b"triton/")
        ]
        with zipfile.ZipFile(folder / wheel.name, "w") as merged:
            for info in large.infolist():
                if info.filename.startswith("triton/"):
                    merged.writestr(info, large.read(info))
            for info in small.infolist():
                merged.writestr(info, b"".join(rows) * (info.filename == record) + small.read(info))


def with_members(wheel: Path, folder: Path, count: int, size: int) -> None:
    """The example, with that many more members. A large one repeats a piece of machine code."""
    code = (real.stand_in() / _ROOT / "lib/libamdhip64.so").read_bytes()[1 << 20 :][: min(size, 1 << 20)]
    folder.mkdir()
    rows = []
    with (
        zipfile.ZipFile(wheel) as small,
        zipfile.ZipFile(folder / wheel.name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as large,
    ):
        for number in range(count):
            name, pieces = f"hip_hello/data/{number // 1000}/{number}", [code] * (size // len(code))
            with large.open(name, "w", force_zip64=size > 1 << 30) as member:
                member.writelines(pieces)
            rows.append(record_row(name, pieces))
        for info in small.infolist():
            large.writestr(info, b"".join(rows) * info.filename.endswith("/RECORD") + small.read(info))


def record_row(name: str, pieces: Iterable[bytes]) -> bytes:
    digest, size = hashlib.sha256(), 0
    for piece in pieces:
        digest.update(piece)
        size += len(piece)
    return b"%s,sha256=%s,%d\n" % (
        name.encode(),
        base64.urlsafe_b64encode(digest.digest()).rstrip(b"="),
        size,
    )


def by_hand(wheel: Path) -> Contender:
    """It is told which libraries to take, and checks, renames and hashes nothing."""
    script = """rm -rf tree; mkdir out; unzip -q "$0" -d tree; cd tree; mkdir hip_hello/lib
        find ../bundle/lib -type f -exec cp -t hip_hello/lib {} +
        for library in hip_hello/lib/*; do patchelf --force-rpath --set-rpath '$ORIGIN' $library; done
        patchelf --force-rpath --set-rpath '$ORIGIN/lib' hip_hello/_native*.so
        zip -qr ../out/result.whl ."""
    return Contender("unzip, cp, patchelf, zip", ["bash", "-ec", script, wheel])


def bench_vendor(work: Path, runs: int, *, large: bool) -> list[str]:
    """Return the targets that were missed."""
    targets = Targets()
    wheel = example.build_wheel(real.stand_in() / _ROOT, work / "amd")
    peer, cold = against_auditwheel(wheel)
    warm = replace(
        cold, label="the same ROCm again", variables={**cold.variables, "ROCMBUNDLE_CACHE": work / "again"}
    )
    call = f"import rocmbundle; rocmbundle.vendor({str(wheel)!r}, wheel_dir='out')"
    others = [
        replace(cold, label="rocmbundle.vendor()", command=[sys.executable, "-c", call]),
        replace(cold, label="from a fetched bundle", variables={"ROCMBUNDLE_ROOT": work / "bundle"}),
        Contender("its libraries through libdeflate alone", [sys.executable, "-c", _DEFLATE]),
    ]
    run_once(warm, work)
    theirs, ours, again, *_ = compare("The example with AMD's 5.4.2", [peer, cold, warm, *others], work, runs)
    judge(targets, "the example", theirs, ours, 4)
    judge(targets, "the same ROCm again", theirs, again, 20)
    bench_hook(work, runs, cold.variables)
    _bench_members(wheel, work, runs, targets)
    if large:
        _bench_large(wheel, work, targets)
    return targets.missed


def judge(targets: Targets, case: str, theirs: Figures, ours: Figures, speed: float) -> None:
    targets.at_least(f"speed with {case}", theirs.wall / ours.wall, speed)
    targets.at_most(f"size with {case}", ours.size / theirs.size, 1.02)
    targets.memory(ours)


def _bench_members(wheel: Path, work: Path, runs: int, targets: Targets) -> None:
    """With only the headers, so that the members are nearly all of the work."""
    figures = []
    for count in (7_000, 70_000):
        apart(with_members, wheel, work / str(count), count, 2000)
        peer, ours = against_auditwheel(work / str(count) / wheel.name, "--exclude", "libamdhip64*")
        ours.command.append("--component=headers")
        figures.append(compare(f"{count:,} members", [peer, ours], work, runs)[1])
    few, many = figures
    targets.at_most("time for ten times the members", many.wall / few.wall, 11)
    targets.memory(many)


def _bench_large(wheel: Path, work: Path, targets: Targets) -> None:
    apart(with_triton, wheel, work / "large")
    large = work / "large" / wheel.name
    contenders = against_auditwheel(large, "--exclude", "libtriton.so")
    if shutil.which("zip") and shutil.which("unzip"):
        contenders.append(by_hand(large))
    theirs, ours, *shell = compare(f"The example and {TRITON} with AMD's 5.4.2", contenders, work, 1)
    judge(targets, TRITON, theirs, ours, 20)
    for figures in shell:
        targets.at_least("CPU time of the shell over ours", figures.cpu / ours.cpu, 4)

    apart(with_members, wheel, work / "huge", 1, 4200 << 20)
    _, ours = against_auditwheel(work / "huge" / wheel.name)
    targets.memory(*compare("The example with a member of 4.4 GB", [ours], work, 1))

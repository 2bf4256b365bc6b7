"""`vendor` against auditwheel."""

import sys
import zipfile
from pathlib import Path

from benchmarks.timing import Contender, apart, compare
from standin import example, real
from standin.store import stored

LEAST_SPEED_UP, MOST_GROWTH = 3, 1.02
TRITON = "triton==3.9.0"


def against_auditwheel(wheel: Path, root: Path, libraries: str, *options: str) -> list[Contender]:
    """Both start from the same installed ROCm, and have every library still to edit."""
    variables = {"ROCMBUNDLE_ROOT": root, "LD_LIBRARY_PATH": libraries}
    repair = ["auditwheel", "repair", wheel, "-w", "out", *options]
    return [
        Contender("auditwheel repair", repair, variables),
        Contender("rocmbundle vendor", ["rocmbundle", "vendor", wheel, "-w", "out", *options], variables),
    ]


def with_triton(wheel: Path, folder: Path) -> None:
    """The example, with all of Triton's files added: 1 GB in a few large libraries and many small files."""
    (triton,) = stored("triton", lambda into: real.download_wheel(TRITON, into)).iterdir()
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


def bench_vendor(work: Path, stand_in: Path, runs: int, *, large: bool) -> bool:
    root = stand_in / f"installed/opt/rocm-{real.RELEASE}"
    libraries = f"{root}/lib:{stand_in}/installed/usr/lib64"
    wheel = example.build_wheel(root, work / "amd")
    contenders = against_auditwheel(wheel, root, libraries)
    call = f"import rocmbundle; rocmbundle.vendor({str(wheel)!r}, wheel_dir='out')"
    contenders += [
        Contender("rocmbundle.vendor()", [sys.executable, "-c", call], contenders[1].variables),
        Contender(
            "rocmbundle vendor, from a bundle", contenders[1].command, {"ROCMBUNDLE_ROOT": work / "bundle"}
        ),
    ]
    results = [compare("The example with AMD's 5.4.2", contenders, work, runs)]
    if large:
        apart(with_triton, wheel, work / "large")
        contenders = against_auditwheel(
            work / "large" / wheel.name, root, libraries, "--exclude", "libtriton.so"
        )
        results.append(compare(f"The example and {TRITON} with AMD's 5.4.2", contenders, work, 1))
    return all(
        peer.wall >= LEAST_SPEED_UP * own.wall and own.size <= MOST_GROWTH * peer.size
        for peer, *ours in results
        for own in ours
    )

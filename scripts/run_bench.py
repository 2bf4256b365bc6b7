"""Time rocmbundle against its peers, each as a whole process and in alternation. Run it on an idle machine.

Exits with 1 when `vendor` is less than 3x as fast as `auditwheel repair`, or its wheel is over 2% larger.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from standin import example, real
from standin.server import serve
from standin.store import stored

LEAST_SPEED_UP, MOST_GROWTH = 3, 1.02
TRITON = "triton==3.9.0"


@dataclass
class Contender:
    """A command that writes into ./out."""

    label: str
    command: list[object]
    variables: dict[str, object] = field(default_factory=dict)


@dataclass
class Figures:
    wall: float
    cpu: float
    memory: float
    size: float


def run_once(contender: Contender, work: Path) -> Figures:
    for name in ("out", "cache"):
        shutil.rmtree(work / name, ignore_errors=True)
    os.sync()  # or the last contender's output is still being written to disk during this run
    variables = {"PATH": os.environ["PATH"], "ROCMBUNDLE_CACHE": work / "cache", **contender.variables}
    environment = {name: str(value) for name, value in variables.items()}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(contender.command, cwd=work, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = status
        if status:
            log.seek(0)
            raise SystemExit(f"{contender.label} failed:\n{log.read()}")
    size = sum(path.lstat().st_size for path in (work / "out").rglob("*") if path.is_file())
    return Figures(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, size / 1e6)


def compare(title: str, contenders: list[Contender], work: Path, runs: int) -> list[Figures]:
    """The medians. The first contender is the peer."""
    rounds = [[run_once(contender, work) for contender in contenders] for _ in range(runs)]
    medians = [
        Figures(*map(statistics.median, zip(*(vars(figures).values() for figures in column), strict=True)))
        for column in zip(*rounds, strict=True)
    ]
    print(f"\n{title} (median of {runs})")
    print(f"  {'':38}{'wall s':>8}{'CPU s':>8}{'RSS MB':>8}{'out MB':>9}{'speed':>8}{'RSS':>7}{'size':>8}")
    peer = medians[0]
    floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6 + 1  # see apart()
    for contender, own in zip(contenders, medians, strict=True):
        growth = f"{own.size / peer.size - 1:+.1%}" if peer.size and own.size else ""
        memory = f"{own.memory:.0f}" if own.memory > floor else f"<{floor:.0f}"
        memory_ratio = f"{own.memory / peer.memory:.2f}x" if min(own.memory, peer.memory) > floor else ""
        print(
            f"  {contender.label:38}{own.wall:8.3f}{own.cpu:8.2f}{memory:>8}{own.size:9.2f}"
            f"{peer.wall / own.wall:7.1f}x{memory_ratio:>7}{growth:>8}",
            flush=True,
        )
    return medians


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


def apart(function: Callable[..., object], *arguments: object) -> None:
    """Run in another process: a child's peak memory starts from its parent's, so ours must stay small."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(process.exitcode)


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


def bench_fetch(work: Path, stand_in: Path, runs: int) -> None:
    with serve(stand_in) as server:
        mirrors = ["--mirror", f"{server.url}/amd", "--os-mirror", f"{server.url}/almalinux"]
        fetch = ["rocmbundle", "fetch", "--rocm", real.RELEASE, *mirrors, "--dest"]
        warm = {"ROCMBUNDLE_CACHE": work / "warm"}
        run_once(Contender("fetch", [*fetch, "bundle"], warm), work)
        if not all(map(shutil.which, ("curl", "rpm2cpio", "cpio"))):
            print("\nfetch is not timed: its peer needs curl, rpm2cpio and cpio.")
            return
        urls = [server.url + path for path in server.requests if path.endswith(".rpm")]
        script = (
            'mkdir out; cd out; for url; do curl -sSf "$url" -o ../p.rpm; rpm2cpio ../p.rpm | cpio -idm; done'
        )
        contenders = [
            Contender("curl, then rpm2cpio | cpio", ["bash", "-ec", script, "bash", *urls]),
            Contender("rocmbundle fetch", [*fetch, "out"]),
            Contender("rocmbundle fetch, warm cache", [*fetch, "out"], warm),
            Contender("rocmbundle fetch, already there", [*fetch, "bundle"], warm),
        ]
        compare("Fetching 5.4.2 over loopback", contenders, work, runs)


def bench_start_up(work: Path) -> None:
    root = {"ROCM_PATH": work / "bundle"}
    contenders = [
        Contender("auditwheel --version", ["auditwheel", "--version"]),
        Contender("rocmbundle path", ["rocmbundle", "path", "ld.lld"], root),
        Contender(
            "rocmbundle.resolve()", [sys.executable, "-c", "import rocmbundle; rocmbundle.resolve()"], root
        ),
        Contender("bare Python", [sys.executable, "-c", "pass"]),
    ]
    compare("Start-up", contenders, work, 21)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="how often to time each command (default: 3)")
    parser.add_argument("--large", action="store_true", help="also vendor a 1 GB wheel; takes minutes")
    arguments = parser.parse_args()
    apart(real.stand_in)
    stand_in = real.stand_in()
    print(f"{len(os.sched_getaffinity(0))} cores, Python {sys.version.split()[0]}")
    with tempfile.TemporaryDirectory(prefix="rocmbundle-bench-") as scratch:
        bench_fetch(Path(scratch), stand_in, arguments.runs)
        bench_start_up(Path(scratch))
        if not bench_vendor(Path(scratch), stand_in, arguments.runs, large=arguments.large):
            raise SystemExit("\nvendor missed its target.")


if __name__ == "__main__":
    main()

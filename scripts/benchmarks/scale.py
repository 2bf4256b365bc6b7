"""Inputs of the usual size and of ten times that, in the ways that real ones grow."""

import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

from benchmarks.fetch import Case, can_time_fetch
from benchmarks.timing import Contender, Targets, apart, compare
from benchmarks.vendor import against_auditwheel, judge, record_row
from standin import debian, example, many_files
from standin.compiler import compile_c
from standin.server import serve

_FUNCTIONS = 300  # in each extension


def bench_scale(work: Path, runs: int) -> list[str]:
    """Return the targets that were missed."""
    targets = Targets()
    for count in (3_000, 30_000) if can_time_fetch() else ():
        _many_files(count, work, runs, targets)
    wheel = example.build_wheel(work / "bundle", work / "to grow")
    for count in (30, 300):
        _many_extensions(wheel, count, work, runs, targets)
    if debian.is_available():
        _another_rocm(work, runs, targets)
    return targets.missed


def _many_files(count: int, work: Path, runs: int, targets: Targets) -> None:
    apart(many_files.stand_in, count)
    with serve(many_files.stand_in(count)) as server:
        case = Case(server, many_files.stand_in(count), "el8", work, "rocblas")
        warm = case.ours("warm cache, new destination", warm=True)

        def from_cache(*words: str) -> Contender:
            return Contender(f"rocmbundle {words[0]}, warm cache", ["rocmbundle", *words], warm.variables)

        contenders = [
            case.peer(),
            case.ours("rocmbundle fetch"),
            warm,
            case.ours("already there", dest="there", warm=True),
            from_cache("lock"),
            from_cache("pack", "--name", "acme-rocm", "-w", "out"),
            from_cache("cache", "size"),
            Contender("rocmbundle verify, of the bundle", ["rocmbundle", "verify", "there"]),
        ]
        theirs, ours, *_ = compare(f"A rocBLAS of {count:,} files", contenders, work, runs)
    (work / "rocmbundle.lock").unlink()
    targets.at_least(f"speed of fetch with {count:,} files", theirs.wall / ours.wall, 1.7)
    targets.memory(ours)


def _with_extensions(wheel: Path, folder: Path, count: int, hip: Path) -> None:
    """The example, with that many more libraries that link to HIP and to one that must be grafted."""
    helper = compile_c(folder / "libhelper.so.1", "int helper(void) { return 1; }")
    source = "".join(f"int f{number}(int x) {{ return x * {number}; }}" for number in range(_FUNCTIONS))
    code = compile_c(folder / "_part.so", source, links=[hip, helper]).read_bytes()
    files = {f"hip_hello/part{number}/_part.so": code + b"%d" % number for number in range(count)}
    rows = b"".join(record_row(name, [data]) for name, data in files.items())
    with (
        zipfile.ZipFile(wheel) as small,
        zipfile.ZipFile(folder / wheel.name, "w", zipfile.ZIP_DEFLATED) as large,
    ):
        for name, data in files.items():
            large.writestr(name, data)
        for info in small.infolist():
            large.writestr(info, rows * info.filename.endswith("/RECORD") + small.read(info))


def _many_extensions(wheel: Path, count: int, work: Path, runs: int, targets: Targets) -> None:
    folder = work / f"{count} extensions"
    apart(_with_extensions, wheel, folder, count, work / "bundle/lib/libamdhip64.so")
    contenders = [
        replace(each, variables={**each.variables, "AUDITWHEEL_LD_LIBRARY_PATH": folder})
        for each in against_auditwheel(folder / wheel.name)
    ]
    theirs, ours = compare(f"The example with {count} more extensions", contenders, work, runs)
    judge(targets, f"{count} extensions", theirs, ours, 4)

    (vendored,) = Path(shutil.move(work / "out", folder)).iterdir()
    call = f"import rocmbundle; rocmbundle.verify({str(vendored)!r})"
    contenders = [
        Contender("auditwheel show", ["auditwheel", "show", vendored]),
        Contender("rocmbundle verify", ["rocmbundle", "verify", vendored]),
        Contender("rocmbundle.verify()", [sys.executable, "-c", call]),
    ]
    theirs, ours, _ = compare("Checking that wheel", contenders, work, runs)
    targets.at_least(f"speed of verify with {count} extensions", theirs.wall / ours.wall, 2)


def _another_rocm(work: Path, runs: int, targets: Targets) -> None:
    """Its comgr is reached only through dlopen, so the peer is made to take it by a link to it."""
    apart(debian.prefix)
    libraries = debian.prefix() / "lib/x86_64-linux-gnu"
    links = f"-L{libraries} -Wl,--no-as-needed -l:libamd_comgr.so.2"
    wheel = example.build_wheel(debian.prefix(), work / "debian", LDFLAGS=links)
    variables = {"ROCMBUNDLE_ROOT": debian.prefix(), "LD_LIBRARY_PATH": libraries}
    contenders = [replace(each, variables=variables) for each in against_auditwheel(wheel)]
    theirs, ours = compare("The example with Debian's 5.2.3", contenders, work, runs)
    judge(targets, "Debian's ROCm", theirs, ours, 4)

"""A wheel for one GPU out of twelve, and `pack`, against copying the same files by hand."""

import random
import shutil
import sys
import zipfile
from pathlib import Path

from benchmarks.timing import Contender, Targets, apart, compare, run_once
from standin import example, real
from standin.compiler import compile_c

GPUS = ("gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950")
GPUS += ("gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1200", "gfx1201")
_FILES, _MEAN_SIZE = 20_000, 100_000
_DATA = "lib/rocblas/library"
_COPY = """rm -rf tree; mkdir -p out tree/rocm/lib/rocblas/library
    find bundle/lib root/lib/librocblas.so.0 -type f -exec cp -t tree/rocm/lib {} +
    for library in tree/rocm/lib/*.so*; do patchelf --force-rpath --set-rpath '$ORIGIN' $library; done
    find root/lib/rocblas/library -type f \\( -name "*_$1.*" -o ! -name '*gfx*' \\) \\
        -exec cp -t tree/rocm/lib/rocblas/library {} +
    cd tree; """
_WHEEL = """unzip -q "$0"; patchelf --force-rpath --set-rpath '$ORIGIN/../rocm/lib' hip_hello/_native*.so
    zip -qr ../out/result.whl ."""


def make_root(root: Path) -> None:
    """The real 5.4.2, with a rocBLAS whose data is cut from machine code. One file in a hundred is shared."""
    shutil.copytree(real.stand_in() / f"installed/opt/rocm-{real.RELEASE}", root, symlinks=True)
    compile_c(root / "lib/librocblas.so.0", "", links=[root / "lib/libamdhip64.so"])
    code, chance = (root / "lib/libamd_comgr.so").read_bytes(), random.Random(0)
    (root / _DATA).mkdir(parents=True)
    for number in range(_FILES):
        gpu = GPUS[number % len(GPUS)] if number % 101 else "fallback"
        start, size = chance.randrange(len(code) - 2 * _MEAN_SIZE), chance.randrange(2 * _MEAN_SIZE)
        (root / _DATA / f"Type_{number}_{gpu}.co").write_bytes(code[start : start + size])


def bench_gpus(work: Path, runs: int) -> list[str]:
    """Return the targets that were missed."""
    if not (shutil.which("zip") and shutil.which("unzip")):
        print("\nOne GPU of twelve: left out, since its peer needs zip and unzip.")
        return []
    targets, root = Targets(), work / "root"
    apart(make_root, root)
    wheel = example.build_wheel(root, work / "for one GPU")
    variables = {"ROCMBUNDLE_ROOT": root, "LD_LIBRARY_PATH": f"{real.stand_in()}/installed/usr/lib64"}

    def ours(*words: object) -> Contender:
        command = ["rocmbundle", *words, "-w", "out", "--component", "rocblas", "--gpu", "gfx942"]
        return Contender(f"rocmbundle {words[0]}" + " --shared" * ("--shared" in words), command, variables)

    def by_hand(rest: str) -> Contender:
        return Contender("cp, patchelf, zip", ["bash", "-ec", _COPY + rest, wheel, "gfx942"])

    contenders = [by_hand(_WHEEL), ours("vendor", wheel), ours("vendor", wheel, "--shared", "acme-rocm")]
    theirs, vendored, _ = compare(f"One GPU of twelve, from {_FILES:,} files of 2 GB", contenders, work, runs)
    targets.at_least("speed for one GPU", theirs.wall / vendored.wall, 4)
    targets.memory(vendored)
    run_once(contenders[1], work)
    with zipfile.ZipFile(next((work / "out").iterdir())) as archive:
        held = {name.rpartition("/")[2] for name in archive.namelist() if _DATA in name}
    wanted = {path.name for path in (work / "tree/rocm" / _DATA).iterdir()}
    targets.at_most("files too many or too few", len(held ^ wanted), 0)

    code = (
        "import rocmbundle; rocmbundle.pack('acme-rocm', wheel_dir='out', component='rocblas', gpu='gfx942')"
    )
    call = Contender("rocmbundle.pack()", [sys.executable, "-c", code], variables)
    contenders = [by_hand("zip -qr ../out/result.whl ."), ours("pack", "--name", "acme-rocm"), call]
    theirs, packed, _ = compare("The same as shared wheels", contenders, work, runs)
    targets.at_least("speed of pack", theirs.wall / packed.wall, 2)
    targets.memory(packed)
    return targets.missed

"""What costs milliseconds, as time over bare Python; and the commands that have no peer."""

import subprocess
import sys
from pathlib import Path

from benchmarks.timing import Contender, Targets, compare, run_once
from standin import example, wheels

RUNS = 41
_MISS = """import rocmbundle
try: rocmbundle.resolve(rocm="9.9")
except rocmbundle.RootNotFoundError: pass"""


def bench_start_up(work: Path) -> list[str]:
    """Return the targets that were missed."""
    root = {"ROCM_PATH": work / "bundle"}
    targets = Targets()
    pythons = _pythons(work)

    def code(label: str, text: str, python: str = "activating") -> Contender:
        return Contender(label, [pythons[python], "-c", text], root)

    contenders = [
        code("ctypes.CDLL, given the path", "import ctypes; ctypes.CDLL('bundle/lib/libamdhip64.so')"),
        code("rocmbundle.load()", "import rocmbundle; rocmbundle.load('amdhip64')"),
        code("rocmbundle.activate()", "import rocmbundle; rocmbundle.activate()"),
    ]
    compare("Loading HIP", contenders, work, RUNS)
    for count in (0, 300, 3000):
        _crowd(pythons, count)
        contenders = [
            code("import cuda.pathfinder", "import cuda.pathfinder"),
            code("import rocmbundle, resolve()", "import rocmbundle; rocmbundle.resolve()"),
            code("a vendored wheel", "import hip_hello"),
            code("the same with --no-inject", "import hip_hello", "plain"),
            code("the same, beside a PyTorch", "import hip_hello", "beside"),
            code("bare Python", "pass"),
            code("resolve(), a miss in every place", _MISS),
        ]
        peer, resolving, activating, plain, beside, bare, missing = (
            each.wall for each in compare(f"Imports, among {count} other packages", contenders, work, RUNS)
        )
        targets.at_least("speed of resolving", (peer - bare) / (resolving - bare), 4)
        targets.at_least("speed of a miss", (peer - bare) / (missing - bare), 2)
        for case, wall in (("activation", activating), ("activation beside a PyTorch", beside)):
            targets.at_most(f"{case}, as a part of the peer's time", (wall - plain) / (peer - bare), 0.2)

    commands = (
        ["auditwheel", "--version"],
        ["rocmbundle", "--version"],
        ["rocmbundle", "path"],
        ["rocmbundle", "env"],
        ["rocmbundle", "run", "--", "true"],
        ["rocmbundle", "list"],
        ["rocmbundle", "cache", "dir"],
    )
    contenders = [
        *(Contender(" ".join(each), each, root) for each in commands),
        Contender("bare Python", [sys.executable, "-c", "pass"]),
    ]
    peer, version, path, *_, bare = (each.wall for each in compare("Commands", contenders, work, RUNS))
    for case, wall in (("--version", version), ("path", path)):
        targets.at_least(f"speed of {case}", (peer - bare) / (wall - bare), 3)

    doctor = 'rocmbundle doctor --python "$0" || true'
    (wheel,) = (work / "activating").glob("*.whl")
    contenders = [
        Contender("auditwheel show", ["auditwheel", "show", wheel]),
        Contender("rocmbundle verify", ["rocmbundle", "verify", wheel]),
        Contender("rocmbundle doctor", ["sh", "-c", "rocmbundle doctor || true"], root),
        Contender("the same, among 3000 packages", ["sh", "-c", doctor, pythons["activating"]], root),
    ]
    compare("Checks", contenders, work, 3)
    return targets.missed


def _crowd(pythons: dict[str, Path], count: int) -> None:
    for python in pythons.values():
        (site,) = python.parents[1].glob("lib/*/site-packages")
        for number in range(count):
            for name in (f"other{number}", f"other{number}-1.0.dist-info"):
                (site / name).mkdir(exist_ok=True)


def _pythons(work: Path) -> dict[str, Path]:
    """Each in a venv with the example, the peer, and rocmbundle as users install it."""
    built = example.build_wheel(work / "bundle", work / "example")
    pythons = {}
    for name, options in (("activating", []), ("plain", ["--no-inject"]), ("beside", [])):
        command = ["rocmbundle", "vendor", built, "-w", name, *options]
        run_once(Contender("vendor", command, {"ROCMBUNDLE_ROOT": work / "bundle"}), work)
        pythons[name] = example.install_in_new_venv(next((work / name).glob("*.whl")), work / name / "venv")
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", pythons["activating"], "install", "--no-deps"]
    subprocess.run(
        [*pip, wheels.CHECKOUT, wheels.wheel("cuda-pathfinder==1.10.2")], check=True, stdout=sys.stderr
    )
    # Of PyTorch, only its HIP is looked at.
    (site,) = (work / "beside/venv").glob("lib/*/site-packages")
    (site / "torch").mkdir()
    (site / "torch/__init__.py").touch()
    (site / "torch/lib").symlink_to(work / "bundle/lib")
    return pythons

"""What costs milliseconds, as time over bare Python; and the commands that have no peer."""

import subprocess
import sys
from pathlib import Path

from benchmarks.timing import Contender, Targets, compare, run_once
from standin import example, wheels

RUNS = 41


def bench_start_up(work: Path) -> list[str]:
    """Return the targets that were missed."""
    root = {"ROCM_PATH": work / "bundle"}
    targets = Targets()
    pythons = _pythons(work)

    def code(label: str, text: str, python: str = "activating") -> Contender:
        return Contender(label, [pythons[python], "-c", text], root)

    contenders = [
        code("import cuda.pathfinder", "import cuda.pathfinder"),
        code("import rocmbundle, resolve()", "import rocmbundle; rocmbundle.resolve()"),
        code("a vendored wheel", "import hip_hello"),
        code("the same with --no-inject", "import hip_hello", "plain"),
        code("the same, beside a PyTorch", "import hip_hello", "beside"),
        code("bare Python", "pass"),
    ]
    peer, resolving, activating, plain, beside, bare = (
        each.wall for each in compare("Imports", contenders, work, RUNS)
    )
    targets.at_least("speed of resolving", (peer - bare) / (resolving - bare), 4)
    for case, wall in (("activation", activating), ("activation beside a PyTorch", beside)):
        targets.at_most(f"{case}, as a part of the peer's time", (wall - plain) / (peer - bare), 0.2)

    commands = (
        ["auditwheel", "--version"],
        ["rocmbundle", "--version"],
        ["rocmbundle", "path"],
        ["rocmbundle", "env"],
    )
    contenders = [
        *(Contender(" ".join(each), each, root) for each in commands),
        Contender("bare Python", [sys.executable, "-c", "pass"]),
    ]
    peer, version, path, _, bare = (each.wall for each in compare("Commands", contenders, work, RUNS))
    for case, wall in (("--version", version), ("path", path)):
        targets.at_least(f"speed of {case}", (peer - bare) / (wall - bare), 3)

    (wheel,) = (work / "activating").glob("*.whl")
    contenders = [
        Contender("auditwheel show", ["auditwheel", "show", wheel]),
        Contender("rocmbundle verify", ["rocmbundle", "verify", wheel]),
        Contender("rocmbundle doctor", ["sh", "-c", "rocmbundle doctor || true"], root),
    ]
    compare("Checks", contenders, work, 3)
    return targets.missed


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

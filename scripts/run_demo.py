"""Fetch from the stand-in, vendor the example, install it in a new venv and compile a kernel with it."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from rocmbundle.checks.children import variables_for_python
from standin import example, real, signing
from standin.server import serve


def step(text: str) -> None:
    print(f"\n== {text}", flush=True)


def run(command: list[str], folder: Path, environment: dict[str, str]) -> None:
    print(f"$ {shlex.join(command)}", flush=True)
    subprocess.run(command, cwd=folder, env=environment, check=True)


def demonstrate(work: Path) -> None:
    step("Set up a stand-in for AMD's and AlmaLinux's servers, with AMD's real ROCm 5.4.2 binaries from PyPI")
    project = work / "project"
    project.mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "TERM", "NO_COLOR") if name in os.environ}
    environment |= variables_for_python()
    with serve(real.stand_in()) as server:
        environment |= {
            "ROCMBUNDLE_CACHE": str(project / "cache"),
            "ROCMBUNDLE_KEY": str(signing.public_key()),
            "ROCMBUNDLE_MIRROR": f"{server.url}/amd",
            "ROCMBUNDLE_OS_MIRROR": f"{server.url}/almalinux",
        }
        step(f"Fetch ROCm from it, at {server.url}")
        run(["rocmbundle", "fetch", "--rocm", real.RELEASE], project, environment)

    step("Build examples/hip_hello against third_party/rocm")
    built = example.build_wheel(project / "third_party/rocm", project)
    step("Put ROCm into the wheel")
    run(["rocmbundle", "vendor", str(built.relative_to(project)), "-w", "wheelhouse"], project, environment)

    step("Install the wheel in a new venv, and delete everything else")
    (vendored,) = (project / "wheelhouse").iterdir()
    python = example.install_in_new_venv(vendored, work / "venv")
    shutil.rmtree(project)
    step("Compile a kernel, with an empty environment")
    run([str(python.relative_to(work)), "-m", "hip_hello", "gfx90a"], work, variables_for_python())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="rocmbundle-demo-") as scratch:
        try:
            demonstrate(Path(scratch))
        except subprocess.CalledProcessError as error:
            raise SystemExit(f"The demo failed: {error}") from None

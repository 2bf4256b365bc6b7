"""Building the example's wheel, and installing a wheel where nothing else is."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "examples/hip_hello"


def build_wheel(rocm: Path, folder: Path, **variables: str) -> Path:
    """Build from a copy, so that the checkout stays clean."""
    shutil.copytree(
        SOURCE, folder / "source", ignore=shutil.ignore_patterns("build", "third_party", "*.egg-info")
    )
    _pip(
        "wheel",
        "--no-build-isolation",
        "--wheel-dir",
        folder / "dist",
        folder / "source",
        ROCM_PATH=str(rocm),
        **variables,
    )
    (wheel,) = (folder / "dist").iterdir()
    return wheel


def install_in_new_venv(wheel: Path, folder: Path) -> Path:
    """Return the venv's Python."""
    venv.create(folder, symlinks=True)
    _pip("--python", folder / "bin/python", "install", wheel)
    return folder / "bin/python"


def _pip(*arguments: object, **variables: str) -> None:
    command = [sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-index", "--no-deps"]
    subprocess.run(command, env={**os.environ, **variables}, check=True)

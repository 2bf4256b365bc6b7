"""Wheels from PyPI, so that tests can build and install with no network."""

import subprocess
import sys
from pathlib import Path

from standin.store import stored

CHECKOUT = Path(__file__).parents[2]
NEWEST_TRITON = "3.9.0"
_BACKENDS = ["hatchling", "editables", "scikit-build-core", "setuptools"]


def for_builds() -> Path:
    """What rocmbundle depends on, and the backends."""
    salt = (CHECKOUT / "pyproject.toml").read_bytes()

    def collect(folder: Path) -> None:
        _pip("wheel", "--wheel-dir", folder, CHECKOUT, *_BACKENDS)
        next(folder.glob("rocmbundle-*")).unlink()  # it would go stale

    return stored(f"builds-{sys.implementation.cache_tag}", collect, ("wheels",), salt)


def wheel(requirement: str) -> Path:
    """For this Python."""

    def download(folder: Path) -> None:
        _pip("download", "--no-deps", "--only-binary=:all:", "--dest", folder, requirement)

    (path,) = stored(
        f"wheel-{sys.implementation.cache_tag}-{requirement.replace('==', '-')}", download
    ).iterdir()
    return path


def _pip(*arguments: object) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)

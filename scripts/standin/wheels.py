"""Wheels from PyPI, so that tests can build and install with no network."""

import subprocess
import sys
from pathlib import Path

from standin.store import stored

CHECKOUT = Path(__file__).parents[2]
_BACKENDS = ["hatchling", "editables", "scikit-build-core", "setuptools"]


def for_builds() -> Path:
    """What rocmbundle depends on, and the backends."""
    salt = (CHECKOUT / "pyproject.toml").read_bytes()

    def collect(folder: Path) -> None:
        _pip("wheel", "--wheel-dir", folder, CHECKOUT, *_BACKENDS)
        next(folder.glob("rocmbundle-*")).unlink()  # it would go stale

    return stored(f"builds-{sys.implementation.cache_tag}", collect, ("wheels",), salt)


def installed(requirement: str) -> Path:
    """A folder for sys.path, with the project and what it needs."""
    name = f"installed-{requirement.replace('==', '-')}-{sys.implementation.cache_tag}"
    return stored(name, lambda folder: _pip("install", "--no-compile", "--target", folder, requirement))


def _pip(*arguments: object) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)

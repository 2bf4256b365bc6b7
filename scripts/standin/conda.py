"""conda-forge's HIP 6.3.3, in a folder of its own. It has no headers, and needs conda's libstdc++."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from standin.store import stored

RELEASE = "6.3.3"


def is_available() -> bool:
    return shutil.which("micromamba") is not None


def prefix() -> Path:
    return stored("conda", _build, ("conda",)) / "env"


def _build(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--yes", "--quiet", "--always-copy", "--root-prefix", scratch, "--prefix", folder / "env"]
        command = ["micromamba", "create", *options, "-c", "conda-forge", f"hip-runtime-amd={RELEASE}"]
        subprocess.run(command, check=True, stdout=sys.stderr)

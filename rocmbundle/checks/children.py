"""Running a tree's code in child processes, which see nothing of the user's ROCm."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocmbundle.checks import probe

_PATIENCE_SECONDS = 120
# They choose or describe the GPU, and bring in no file.
_KEPT_VARIABLES = (
    "HIP_VISIBLE_DEVICES",
    "HSA_ENABLE_DXG_DETECTION",
    "HSA_OVERRIDE_GFX_VERSION",
    "ROCR_VISIBLE_DEVICES",
)


@dataclass(frozen=True)
class Outcome:
    error: str | None = None
    result: Any = None
    mapped: Sequence[str] = ()


def run_program(command: Sequence[str | Path], folder: Path, **variables: str) -> Outcome:
    """Its result is what it has printed."""
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    environment = {**kept, "HOME": str(folder), "TMPDIR": str(folder), **variables}
    try:
        run = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Outcome(f"it did not end within {_PATIENCE_SECONDS} s")
    except OSError as error:
        return Outcome(f"it does not start: {error.strerror}")
    if run.returncode == 0:
        return Outcome(result=run.stdout)
    ending = (
        f"crashed ({signal.strsignal(-run.returncode)})"
        if run.returncode < 0
        else f"exited with {run.returncode}"
    )
    return Outcome("\n".join([f"it {ending}", *(line[:300] for line in run.stderr.splitlines()[-3:])]))


def run_probe(function: str, *arguments: str | None) -> Outcome:
    """Call a function of probe.py."""
    with tempfile.TemporaryDirectory(prefix="rocmbundle-") as scratch:
        answer = Path(scratch, "answer.json")
        request = json.dumps([str(answer), function, *arguments])
        outcome = run_program(
            [sys.executable, "-I", "-S", probe.__file__, request], Path(scratch), **variables_for_python()
        )
        if outcome.error or not answer.exists():
            return Outcome(outcome.error or "it ended the process")
        return Outcome(**json.loads(answer.read_bytes()))


def variables_for_python() -> dict[str, str]:
    """Some builds of Python, as on GitHub's runners, find libpython only through the library path."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    own = os.path.join(sys.base_prefix, "lib")
    return (
        {"LD_LIBRARY_PATH": own}
        if own in folders and not Path(sys.base_prefix, "conda-meta").exists()
        else {}
    )

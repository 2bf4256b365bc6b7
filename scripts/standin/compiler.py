"""Compiling tiny libraries and programs."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path


def compile_c(
    output: Path, source: str, *, links: Iterable[Path] = (), flags: Iterable[str] = (), program: bool = False
) -> Path:
    """A library gets its file name as its SONAME."""
    output.parent.mkdir(parents=True, exist_ok=True)
    kind = [] if program else ["-shared", "-fPIC", f"-Wl,-soname,{output.name}"]
    command = [os.environ.get("CC", "cc"), "-o", output, *kind, "-x", "c", "-", "-x", "none"]
    linking = ["-Wl,--no-as-needed,--allow-shlib-undefined", *links, *flags]
    result = subprocess.run([*command, *linking], input=source, text=True, capture_output=True)
    if result.returncode:
        raise RuntimeError(f"cannot compile {output.name}:\n{result.stderr}")
    return output

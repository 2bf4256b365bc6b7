"""Removing symbols and debug information, with binutils' strip."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from rocmbundle.elf.check import misalignments
from rocmbundle.elf.content import open_image
from rocmbundle.model.content import Content
from rocmbundle.runtime.elf import layout
from rocmbundle.runtime.errors import ElfError


def stripped(source: Path, output: Path, label: str) -> Path:
    """`output`, or `source` if it has no symbol table to lose."""
    with open_image(Content.of_file(source), label) as image:
        if image is None or all(section.type != layout.SHT_SYMTAB for section in image.sections):
            return source
    if not shutil.which("strip"):
        raise ElfError("--strip needs the program strip. Install binutils.")
    run = subprocess.run(["strip", "-s", "-o", output, "--", source], capture_output=True, errors="replace")
    faults = [run.stderr.strip()]
    if run.returncode == 0:
        with open_image(Content.of_file(output), label) as image:
            faults = list(misalignments(image, least=True)) if image else ["it is no longer a library"]
    if faults:
        raise ElfError(f"cannot strip {label}: {faults[0]}\nStrip it in the build, or leave out --strip.")
    return output

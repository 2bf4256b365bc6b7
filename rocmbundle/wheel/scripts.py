"""Programs in a wheel's scripts. No relative path leads from there to site-packages, so they move."""

from __future__ import annotations

import re
from pathlib import Path

from rocmbundle.wheel.reader import Wheel

# On Linux the scripts are the bin/ of the data.
_SCRIPT = re.compile(r"([^/]+\.data)/(?:scripts|data/bin)/([^/]+)")


def new_home(wheel: Wheel, name: str) -> str | None:
    """Where a script would move to, as with auditwheel. None for any other member."""
    match = _SCRIPT.fullmatch(name)
    return match and f"{wheel.name.distribution}.scripts/{match[2]}"


def launcher(name: str, home: str) -> tuple[str, bytes]:
    """The name and text of the script that stands in for a moved member."""
    source = Path(__file__).with_name("launcher.py").read_text(encoding="ascii")
    text = "#!python\n" + source.replace('PROGRAM = ""', f"PROGRAM = {home!a}")
    return _SCRIPT.sub(r"\1/scripts/\2", name), text.encode()

"""Keeping what is slow to build outside the checkout."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

STORE = Path(os.environ.get("STANDIN_CACHE") or platformdirs.user_cache_path("rocmbundle-standin")).absolute()


def stored(
    name: str, build: Callable[[Path], None], sources: tuple[str, ...] = (), salt: bytes = b""
) -> Path:
    """The folder that `build` fills. It is made again when the salt or one of the named modules changes."""
    code = salt + b"".join((Path(__file__).parent / f"{source}.py").read_bytes() for source in sources)
    folder = STORE / f"{name}-{hashlib.sha256(code).hexdigest()[:12]}"
    STORE.mkdir(parents=True, exist_ok=True)
    with FileLock(STORE / f"{name}.lock"):
        if not folder.exists():
            print(f"Building {folder}, once", file=sys.stderr)
            for outdated in STORE.glob(f"{name}-{'?' * 12}*"):
                shutil.rmtree(outdated)
            partial = folder.with_name(f"{folder.name}.partial")
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder

"""JSON behind a checksum, so that damage in the cache is never taken for content."""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from typing import Any


def seal(value: object) -> bytes:
    text = json.dumps(value).encode()
    return b"%d\n%s" % (zlib.crc32(text), text)


def read_sealed(path: Path) -> Any:
    """Raises OSError or ValueError."""
    stated, _, text = path.read_bytes().partition(b"\n")
    if int(stated) != zlib.crc32(text):
        raise ValueError(f"{path} is damaged")
    return json.loads(text)

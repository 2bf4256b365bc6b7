"""Files behind a checksum, so that damage in the cache is never taken for content."""

from __future__ import annotations

from pathlib import Path

import deflate

from rocmbundle.model.files import write_whole


def write_sealed(path: Path, data: bytes | bytearray) -> None:
    write_whole(path, [b"%d\n" % deflate.crc32(data), data])


def read_sealed(path: Path) -> bytes:
    """Raises OSError or ValueError."""
    with path.open("rb") as file:
        stated, data = file.readline(20), file.read()
    if int(stated) != deflate.crc32(data):
        raise ValueError(f"{path} is damaged")
    return data

"""Driving one of Python's incremental decompressors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocmbundle.repo.streams import Reader

# The libraries' file objects work in steps of 8 kB, and would wait for the GIL after each.
PIECE_SIZE = 4 << 20


def decode(decompressor: Any, packed: Reader) -> Iterator[bytes]:
    """Run it to the end of its stream, and leave in `packed` what follows that."""
    output = b""
    while not decompressor.eof:
        # isal asks for input while it still holds output.
        data = packed.take() if decompressor.needs_input and len(output) < PIECE_SIZE else b""
        output = decompressor.decompress(data, PIECE_SIZE)
        yield output
    packed.put_back(decompressor.unused_data)

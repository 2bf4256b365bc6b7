"""Driving one of Python's incremental decompressors."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rocmbundle.repo.streams import Reader

# The libraries' file objects work in steps of 8 kB, and would wait for the GIL after each.
PIECE_SIZE = 4 << 20
LARGEST_WINDOW = 128 << 20  # twice that of xz -9
_USUAL_WINDOW = 16 << 20


class Allowance:
    """Memory that all streams share."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._freed = threading.Condition()

    def take(self, size: int, *, wait: bool = False) -> bool:
        with self._freed:
            if not self._freed.wait_for(lambda: size <= self._left, None if wait else 0):
                return False
            self._left -= size
            return True

    def give_back(self, size: int) -> None:
        with self._freed:
            self._left += size
            self._freed.notify_all()


_windows = Allowance(LARGEST_WINDOW)


@contextmanager
def window(size: int) -> Iterator[None]:
    """Streams with unusually large windows take turns."""
    size = min(size, LARGEST_WINDOW) if size > _USUAL_WINDOW else 0
    _windows.take(size, wait=True)
    try:
        yield
    finally:
        _windows.give_back(size)


def decode(decompressor: Any, packed: Reader) -> Iterator[bytes]:
    """Run it to the end of its stream, and leave in `packed` what follows that."""
    output = b""
    while not decompressor.eof:
        # isal asks for input while it still holds output.
        data = packed.take() if decompressor.needs_input and len(output) < PIECE_SIZE else b""
        output = decompressor.decompress(data, PIECE_SIZE)
        yield output
    packed.put_back(decompressor.unused_data)

"""Changing files while other runs may use them, and while this one may be killed."""

from __future__ import annotations

import fcntl
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

log = logging.getLogger(__name__)


@contextmanager
def locked(path: Path, label: str | None, *, shared: bool = False, transient: bool = False) -> Iterator[None]:
    """Hold a lock, which ends with the process at the latest. A transient one leaves no file behind."""
    while True:
        with path.open("a+b") as file:
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            try:
                fcntl.flock(file, kind | fcntl.LOCK_NB)
            except BlockingIOError:
                if label:
                    log.info("Waiting for another run that uses %s.", label)
                fcntl.flock(file, kind)
            if not _still_names(path, file.fileno()):
                continue  # its last holder deleted it while we waited
            try:
                yield
            finally:
                if transient:
                    path.unlink(missing_ok=True)
            return


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` in one step if the block succeeds.

    It always has the same name until then, so the next run clears what a killed one left.
    """
    partial = path.with_name(f".{path.name}.partial")
    with locked(partial, None):
        try:
            with partial.open("wb") as output:
                yield output
            partial.replace(path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise


def write_whole(path: Path, chunks: Iterable[bytes | bytearray]) -> None:
    with replacing(path) as output:
        output.writelines(chunks)


def swap_in(new: Path, folder: Path, old: Path) -> None:
    """Put `new` in place of `folder`, in one step where the file system can. `old` is a free name."""
    if not folder.exists():
        new.rename(folder)
    elif not _exchange(new, folder):
        try:
            folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and new.exists():
                old.rename(folder)


def _exchange(first: Path, second: Path) -> bool:
    import ctypes

    renameat2, current_folder, exchange = 316, -100, 2  # by number, since glibc has it only from 2.28 on
    arguments = (current_folder, os.fsencode(first), current_folder, os.fsencode(second), exchange)
    return os.uname().machine == "x86_64" and bool(ctypes.CDLL(None).syscall(renameat2, *arguments) == 0)


def _still_names(path: Path, descriptor: int) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False

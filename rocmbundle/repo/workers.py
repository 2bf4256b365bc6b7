"""Threads for downloads."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

_CLEAN_UP_SECONDS = 1
_NICENESS = 10

T = TypeVar("T")


class Workers:
    """Unlike ThreadPoolExecutor's, these threads cannot keep the process alive while a server is silent."""

    def __init__(self, count: int) -> None:
        self._turns = threading.Semaphore(count)
        self._futures: list[Future[Any]] = []

    def submit(self, work: Callable[..., T], *arguments: object, is_urgent: bool = False) -> Future[T]:
        """Unless it is urgent, the work gives way on the processors."""
        future: Future[T] = Future()

        def run() -> None:
            if not is_urgent:
                with suppress(OSError):
                    os.nice(_NICENESS)  # in Linux, only this thread and those that it starts
            with self._turns:
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(work(*arguments))
                    except BaseException as error:  # noqa: BLE001 - raised again by future.result()
                        future.set_exception(error)

        self._futures.append(future)
        threading.Thread(target=run, daemon=True).start()
        return future

    def stop(self) -> None:
        """Work that has begun gets a moment to remove its partial files."""
        wait([future for future in self._futures if not future.cancel()], timeout=_CLEAN_UP_SECONDS)

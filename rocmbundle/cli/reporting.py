"""Progress on stderr: bars on a terminal, plain lines in a log."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from rocmbundle.cli.terminal import show
from rocmbundle.model.progress import Advance, Progress, no_progress

_REDRAW_SECONDS = 0.1
# rich leaves old bars on the screen when one thread prints while another changes their number.
_drawing = threading.RLock()


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time, since rich swaps it to print above its bars.
        with _drawing, suppress(OSError):  # a lost line of progress is no reason to fail
            show(prefix + record.getMessage(), sys.stderr)


@contextmanager
def reporting(*, bars: bool = True) -> Iterator[Progress]:
    logger = logging.getLogger("rocmbundle")
    handler, propagated = _Lines(), logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a build backend may print what reaches the root logger
    try:
        if bars and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            with _bars() as progress:
                yield progress
        else:
            yield no_progress
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated


@contextmanager
def _bars() -> Iterator[Progress]:
    import rich.console
    import rich.progress

    bars = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(bar_width=None),
        rich.progress.DownloadColumn(),
        rich.progress.TransferSpeedColumn(),
        console=rich.console.Console(stderr=True, soft_wrap=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        expand=True,
    )

    drawn = 0.0

    def advance(task: rich.progress.TaskID, size: int) -> None:
        nonlocal drawn
        bars.advance(task, size)
        if time.monotonic() > drawn + _REDRAW_SECONDS:
            with _drawing:
                drawn = time.monotonic()
                bars.refresh()

    @contextmanager
    def bar(label: str, total: int) -> Iterator[Advance]:
        with _drawing:
            task = bars.add_task(label, total=total or None)
        try:
            yield partial(advance, task)
        finally:
            with _drawing:
                bars.remove_task(task)
                bars.refresh()

    bars.start()
    try:
        yield bar
    finally:
        with _drawing:
            bars.stop()

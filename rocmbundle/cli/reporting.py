"""Progress on stderr: bars on a terminal, plain lines in a log."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rocmbundle.model.progress import Advance, Progress, no_progress


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time, since rich swaps it to print above its bars.
        sys.stderr.write(f"{prefix}{record.getMessage()}\n")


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
        transient=True,
        redirect_stdout=False,
        expand=True,
    )

    @contextmanager
    def bar(label: str, total: int) -> Iterator[Advance]:
        task = bars.add_task(label, total=total or None)
        try:
            yield lambda size: bars.advance(task, size)
        finally:
            bars.remove_task(task)

    with bars:
        yield bar

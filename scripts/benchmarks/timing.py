"""Timing whole processes, in alternation."""

import multiprocessing
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

MOST_MEMORY = 400


@dataclass
class Contender:
    """A command that writes into ./out."""

    label: str
    command: list[object]
    variables: dict[str, object] = field(default_factory=dict)


@dataclass
class Figures:
    wall: float
    cpu: float
    memory: float
    size: float


def run_once(contender: Contender, work: Path) -> Figures:
    for name in ("out", "cache"):
        shutil.rmtree(work / name, ignore_errors=True)
    os.sync()  # or the last contender's output is still being written to disk during this run
    variables = {"PATH": os.environ["PATH"], "ROCMBUNDLE_CACHE": work / "cache", **contender.variables}
    environment = {name: str(value) for name, value in variables.items()}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(contender.command, cwd=work, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = status
        if status:
            log.seek(0)
            raise SystemExit(f"{contender.label} failed:\n{log.read()}")
    size = sum(path.lstat().st_size for path in (work / "out").rglob("*") if path.is_file())
    return Figures(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, size / 1e6)


def compare(title: str, contenders: list[Contender], work: Path, runs: int) -> list[Figures]:
    """The medians. The first contender is the peer."""
    rounds = [[run_once(contender, work) for contender in contenders] for _ in range(runs)]
    medians = [
        Figures(*map(statistics.median, zip(*(vars(figures).values() for figures in column), strict=True)))
        for column in zip(*rounds, strict=True)
    ]
    print(f"\n{title} (median of {runs})")
    print(f"  {'':38}{'wall s':>8}{'CPU s':>8}{'RSS MB':>8}{'out MB':>9}{'speed':>8}{'RSS':>7}{'size':>8}")
    peer = medians[0]
    floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6 + 1  # see apart()
    for contender, own in zip(contenders, medians, strict=True):
        growth = f"{own.size / peer.size - 1:+.1%}" if peer.size and own.size else ""
        memory = f"{own.memory:.0f}" if own.memory > floor else f"<{floor:.0f}"
        memory_ratio = f"{own.memory / peer.memory:.2f}x" if min(own.memory, peer.memory) > floor else ""
        print(
            f"  {contender.label:38}{own.wall:8.3f}{own.cpu:8.2f}{memory:>8}{own.size:9.2f}"
            f"{peer.wall / own.wall:7.1f}x{memory_ratio:>7}{growth:>8}",
            flush=True,
        )
    return medians


def apart(function: Callable[..., object], *arguments: object) -> None:
    """Run in another process: a child's peak memory starts from its parent's, so ours must stay small."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(process.exitcode)


class Targets:
    def __init__(self) -> None:
        self.missed: list[str] = []

    def at_least(self, what: str, value: float, bound: float) -> None:
        self._judge(what, value >= bound, f"{value:.2f}, target {bound} or more")

    def at_most(self, what: str, value: float, bound: float) -> None:
        self._judge(what, value <= bound, f"{value:.2f}, target {bound} or less")

    def memory(self, figures: Figures) -> None:
        self.at_most("MB of memory", figures.memory, MOST_MEMORY)

    def _judge(self, what: str, is_met: bool, figures: str) -> None:
        print(f"  {'met   ' if is_met else 'MISSED'} {what}: {figures}", flush=True)
        if not is_met:
            self.missed.append(what)

"""Time rocmbundle against its peers, each as a whole process and in alternation. Run it on an idle machine.

Exits with 1 when it misses one of the targets in docs/speed.md.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.fetch import bench_fetch, fetch_bundle
from benchmarks.gpus import bench_gpus
from benchmarks.scale import bench_scale
from benchmarks.start_up import bench_start_up
from benchmarks.timing import apart
from benchmarks.vendor import bench_vendor
from standin import real

PARTS = ["fetch", "start-up", "vendor", "gpus", "scale"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run only this part; repeatable")
    parser.add_argument("--runs", type=int, default=3, help="how often to time each command (default: 3)")
    parser.add_argument(
        "--large", action="store_true", help="also vendor wheels of 1 GB and 4.4 GB; takes minutes"
    )
    arguments = parser.parse_args()
    parts = arguments.only or PARTS
    apart(real.stand_in)
    print(f"{len(os.sched_getaffinity(0))} cores, Python {sys.version.split()[0]}")
    missed = []
    with tempfile.TemporaryDirectory(prefix="rocmbundle-bench-") as scratch:
        work = Path(scratch)
        fetch_bundle(work)
        if "fetch" in parts:
            missed += bench_fetch(work, arguments.runs)
        if "start-up" in parts:
            missed += bench_start_up(work)
        if "vendor" in parts:
            missed += bench_vendor(work, arguments.runs, large=arguments.large)
        if "gpus" in parts:
            missed += bench_gpus(work, arguments.runs)
        if "scale" in parts:
            missed += bench_scale(work, arguments.runs)
    if missed:
        raise SystemExit(f"\nMissed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()

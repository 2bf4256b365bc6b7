"""Pin the packages that fetch and vendor take, in rocmbundle.lock."""

from __future__ import annotations

import argparse

from rocmbundle.cli.source_options import add_source_options, source_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check",
        action="store_true",
        help="write nothing, and fail if the lock is missing or stale; also --locked",
    )
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from rocmbundle.cli.reporting import reporting
    from rocmbundle.usecases.lock import lock

    with reporting() as progress:
        path = lock(check=arguments.check, progress=progress, **source_options(arguments))
    print(path)

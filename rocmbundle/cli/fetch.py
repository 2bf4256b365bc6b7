"""Download ROCm into third_party/rocm, as a self-contained bundle."""

from __future__ import annotations

import argparse

from rocmbundle.cli.source_options import add_source_options, source_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dest", metavar="FOLDER", help="default: third_party/rocm in the project folder")
    parser.add_argument(
        "--force", action="store_true", help="fetch even if the folder already holds that bundle"
    )
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from rocmbundle.cli.reporting import reporting
    from rocmbundle.usecases.fetch import fetch

    with reporting() as progress:
        root = fetch(
            dest=arguments.dest, force=arguments.force, progress=progress, **source_options(arguments)
        )
    print(root.folder)

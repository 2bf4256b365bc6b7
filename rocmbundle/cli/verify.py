"""Prove that a wheel or a bundle works with no ROCm installed. This runs its code."""

from __future__ import annotations

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="WHEEL|FOLDER")
    parser.add_argument(
        "--exclude",
        metavar="GLOB",
        action="append",
        help="a needed library that is left out on purpose; repeatable",
    )
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")


def run(arguments: argparse.Namespace) -> None:
    from rocmbundle.cli.checks import show_checks
    from rocmbundle.usecases.verify import examine

    show_checks(examine(arguments.path, arguments.exclude), as_json=arguments.json)

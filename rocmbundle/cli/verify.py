"""Prove that a wheel or a bundle works with no ROCm installed. This runs its code."""

from __future__ import annotations

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="WHEEL|FOLDER", nargs="+")
    parser.add_argument(
        "--exclude",
        metavar="GLOB",
        action="append",
        help="a needed library that is left out on purpose; repeatable",
    )
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")


def run(arguments: argparse.Namespace) -> None:
    from rocmbundle.cli.checks import fail_on, show_checks
    from rocmbundle.usecases.verify import examine

    problems = 0
    for path in arguments.paths:
        if len(arguments.paths) > 1 and not arguments.json:
            print(f"{path}:", flush=True)
        problems += show_checks(examine(path, arguments.exclude), as_json=arguments.json)
    fail_on(problems)

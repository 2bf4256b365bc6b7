"""Say why this machine or Python environment does not run kernels."""

from __future__ import annotations

import argparse
import os
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python", metavar="PROGRAM", help="whose packages to look at (default: rocmbundle's own)"
    )
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")


def run(arguments: argparse.Namespace) -> None:
    from rocmbundle.cli.checks import fail_on, show_checks
    from rocmbundle.usecases.doctor import diagnose

    python = arguments.python or sys.executable
    python = os.path.abspath(os.path.expanduser(python)) if "/" in python else python
    fail_on(show_checks(diagnose(python, os.environ), as_json=arguments.json))

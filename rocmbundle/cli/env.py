"""Print the variables that give compilers, CMake and Triton one ROCm root."""

from __future__ import annotations

import argparse
import os
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_release_option(parser)
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["sh", "json", "github"],
        default="sh",
        help="for eval in a shell (the default), as JSON, or to append to $GITHUB_ENV",
    )
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="--format json")


def add_release_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rocm", metavar="RELEASE", help="accept only this release; 6.2 accepts any 6.2.x")


def run(arguments: argparse.Namespace) -> None:
    import json
    import shlex

    variables = variables_for(arguments)
    if arguments.format == "json":
        lines = [json.dumps(variables, indent=2)]
    elif arguments.format == "github":
        lines = [_for_github(name, value) for name, value in variables.items()]
    else:
        lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    sys.stdout.buffer.write(os.fsencode("\n".join(lines) + "\n"))


def variables_for(arguments: argparse.Namespace) -> dict[str, str]:
    from rocmbundle.runtime import resolve
    from rocmbundle.usecases.environment import root_variables

    return root_variables(resolve(rocm=arguments.rocm), os.environ)


def _for_github(name: str, value: str) -> str:
    if value.isprintable():
        return f"{name}={value}"
    end = "END"
    while end in value:
        end += "_"
    return f"{name}<<{end}\n{value}\n{end}"

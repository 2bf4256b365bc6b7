"""Run a command with the variables that `rocmbundle env` prints."""

from __future__ import annotations

import argparse
import os
import signal

from rocmbundle.cli.env import add_release_option, variables_for
from rocmbundle.runtime.errors import RocmBundleError, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--rocm RELEASE] -- COMMAND ..."
    add_release_option(parser)
    parser.add_argument("command", metavar="-- COMMAND", nargs=argparse.REMAINDER, help="with its arguments")


def run(arguments: argparse.Namespace) -> None:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not (command and command[0]):
        raise UsageError("name a command, as in `rocmbundle run -- cmake -B build`.")
    environment = {**os.environ, **variables_for(arguments)}
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would too
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise RocmBundleError(
            f"cannot run {command[0]}: {error.strerror}. Check its name and $PATH."
        ) from None

"""The `rocmbundle` command. Only this package prints or exits."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys

import rocmbundle
from rocmbundle.cli import cache, doctor, env, fetch, list_, lock, pack, path, run, vendor, verify
from rocmbundle.runtime.errors import RocmBundleError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import NoReturn

_FAILURE, _WRONG_USAGE = 1, 2
_SWITCH_SECONDS = 0.0003  # by default a decoder waits 5 ms for the GIL after each piece
_OBJECTS_PER_COLLECTION = 50_000  # a plan has many objects and no cycles


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from rocmbundle.model.errors import without_credentials

        # The message quotes what was typed, and that may be a mirror's URL.
        self.exit(_WRONG_USAGE, f"error: {without_credentials(message)}\nSee `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    previous_handler = signal.signal(signal.SIGTERM, _interrupt)
    try:
        try:
            arguments = _parse(argv)
            arguments.run(arguments)
        finally:
            sys.stdout.flush()
    except RocmBundleError as error:
        return _fail(error)
    except KeyboardInterrupt as interruption:
        _die_of(interruption.args[0] if interruption.args else signal.SIGINT)
    except BrokenPipeError:
        _die_of(signal.SIGPIPE)
    except OSError as error:
        from rocmbundle.model.errors import explained

        sys.stdout = None  # or Python would try to flush it again, and exit with 120
        return _fail(
            explained(
                error,
                "go on" if isinstance(error, FileNotFoundError) or error.filename else "write the result",
            )
        )
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="rocmbundle", description=rocmbundle.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"rocmbundle {rocmbundle.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (fetch, lock, path, env, run, vendor, pack, verify, doctor, list_, cache):
        name = module.__name__.rpartition(".")[2].rstrip("_")
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run, refuse=command.error)
    arguments, others = parser.parse_known_args(argv)
    if others:  # argparse would point to the help of the whole program
        arguments.refuse(f"unrecognized arguments: {' '.join(others)}")
    return arguments


def _fail(error: RocmBundleError) -> int:
    from rocmbundle.cli.terminal import show

    show(f"error: {error}", sys.stderr)
    return _WRONG_USAGE if isinstance(error, UsageError) else _FAILURE


def _interrupt(number: int, frame: object) -> NoReturn:
    """A cancelled CI job gets the same clean-up as Ctrl-C."""
    raise KeyboardInterrupt(number)


def _die_of(number: int) -> None:
    """End as a shell expects after a signal, and without waiting for threads."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)

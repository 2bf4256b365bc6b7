"""Put ROCm into wheels, so that they run with no ROCm install."""

from __future__ import annotations

import argparse
import os
import sys

from rocmbundle.cli.source_options import add_source_options
from rocmbundle.runtime.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("wheels", metavar="WHEEL", nargs="+", help="a wheel as the build made it")
    add("-w", "--wheel-dir", metavar="FOLDER", default="wheelhouse", help="default: wheelhouse")
    add("--dry-run", action="store_true", help="write no wheel, and print each file, its size and its origin")
    add("--json", action="store_true", help="print that report as JSON, on one line for each wheel")
    add("--max-size", metavar="SIZE", help="fail if a wheel is larger, such as 100MB")
    add(
        "--package", metavar="PKG", help="the package that holds the bundle (default: the project's namesake)"
    )
    add("--shared", metavar="NAME", help="add no ROCm, and depend on the wheels of `pack --name NAME`")
    add("--no-inject", dest="inject", action="store_false", default=None, help="leave __init__.py as it is")
    _add_auditwheels_options(parser)
    add_source_options(
        parser,
        release_default="what suits the wheel",
        gpu_default="those that the wheel has code for, else the lock's, else all",
        component_help="to add to what the wheel links to; repeatable; see `rocmbundle list`",
    )


def _add_auditwheels_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("as in auditwheel repair").add_argument
    add(
        "--exclude",
        metavar="GLOB",
        action="append",
        help="a needed library to leave out, by name or path, such as 'libtorch*'; repeatable",
    )
    add("--plat", metavar="TAG", help="a manylinux tag that the wheel must earn; also $AUDITWHEEL_PLAT")
    add("--only-plat", action="store_true", default=None, help="add no older tag that it earns as well")
    add("--no-update-tags", dest="update_tags", action="store_false", default=None, help="keep its tags")
    add("--disable-isa-ext-check", action="store_true", default=None, help="allow code for x86-64-v2 and up")
    add(
        "--strip",
        action="store_true",
        default=None,
        help="strip its binaries and the grafted ones, never ROCm",
    )
    add("-z", "--zip-compression-level", metavar="0-9", help="compress every member anew at this level")
    add("-L", "--lib-sdir", metavar="SUFFIX", help="ends the name of the grafts' folder (default: .libs)")
    add("--patcher", help="has no effect, since no patchelf is needed")
    add("--ldpaths", metavar="A:B", help="look for libraries to graft only in these folders")


def run(arguments: argparse.Namespace) -> None:
    import json
    from dataclasses import asdict

    from rocmbundle.cli.reporting import reporting
    from rocmbundle.cli.terminal import width_of
    from rocmbundle.usecases.settings import Settings, VendorOptions
    from rocmbundle.usecases.vendor import check_size, vendor_wheel

    _check_distinct(arguments.wheels)
    with reporting():
        settings = Settings.current(
            {name: getattr(arguments, name) for name in VendorOptions.__annotations__}, VendorOptions
        )
    for wheel in arguments.wheels:
        with reporting() as progress:
            report = vendor_wheel(wheel, arguments.wheel_dir, settings, progress, dry_run=arguments.dry_run)
        if arguments.json:
            print(json.dumps(asdict(report), default=str), flush=True)
        else:
            print(report.table(width_of(sys.stdout)) if arguments.dry_run else report.wheel, flush=True)
        check_size(report, settings)


def _check_distinct(wheels: list[str]) -> None:
    """The results differ from the inputs only in their platform tags."""
    from contextlib import suppress

    from rocmbundle.wheel.name import WheelName

    by_result: dict[str, list[str]] = {}
    for wheel in wheels:
        with suppress(ValueError):
            by_result.setdefault(WheelName.parse(os.path.basename(wheel)).with_platforms([]), []).append(
                wheel
            )
    for twins in by_result.values():
        if len(twins) > 1:
            raise UsageError(
                f"the results of {' and '.join(twins)} could overwrite each other. Pass only one."
            )

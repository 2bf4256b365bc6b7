"""Put ROCm into wheels, so that they run with no ROCm install."""

from __future__ import annotations

import argparse
import os

from rocmbundle.cli.source_options import add_source_options, source_options
from rocmbundle.runtime.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheels", metavar="WHEEL", nargs="+", help="a wheel as the build made it")
    parser.add_argument(
        "-w", "--wheel-dir", metavar="FOLDER", default="wheelhouse", help="default: wheelhouse"
    )
    parser.add_argument(
        "--package",
        metavar="PKG",
        help="the package that holds the bundle (default: the one named like the project)",
    )
    parser.add_argument(
        "--exclude",
        metavar="GLOB",
        action="append",
        help="a needed library to leave out, such as 'libtorch*'; repeatable",
    )
    parser.add_argument(
        "--no-inject", dest="inject", action="store_false", default=None, help="leave __init__.py as it is"
    )
    add_source_options(
        parser,
        release_default="what suits the wheel",
        component_help="to add to what the wheel links to; repeatable; see `rocmbundle list`",
    )


def run(arguments: argparse.Namespace) -> None:
    from rocmbundle.cli.reporting import reporting
    from rocmbundle.usecases.vendor import vendor

    # The results differ from the inputs only in their platform tag.
    stems = [os.path.basename(wheel).rpartition("-")[0] for wheel in arguments.wheels]
    if twins := [
        wheel for wheel, stem in zip(arguments.wheels, stems, strict=True) if stem and stems.count(stem) > 1
    ]:
        raise UsageError(f"the results of {' and '.join(twins)} could overwrite each other. Pass only one.")
    for wheel in arguments.wheels:
        with reporting() as progress:
            output = vendor(
                wheel,
                wheel_dir=arguments.wheel_dir,
                package=arguments.package,
                exclude=arguments.exclude,
                inject=arguments.inject,
                progress=progress,
                **source_options(arguments),
            )
        print(output, flush=True)

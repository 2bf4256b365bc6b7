"""Put ROCm into wheels, so that they run with no ROCm install."""

from __future__ import annotations

import argparse

from rocmbundle.cli.source_options import add_source_options, source_options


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

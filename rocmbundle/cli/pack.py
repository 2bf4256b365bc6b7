"""Turn ROCm into wheels that other wheels share."""

from __future__ import annotations

import argparse

from rocmbundle.cli.source_options import add_source_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--name", required=True, help="a project name of your own, such as acme-rocm")
    add("-w", "--wheel-dir", metavar="FOLDER", default="wheelhouse", help="default: wheelhouse")
    add("--max-size", metavar="SIZE", help="of each wheel (default: 100MB)")
    add("--plat", metavar="TAG", help="a manylinux tag that the wheels must earn; also $AUDITWHEEL_PLAT")
    add("--only-plat", action="store_true", default=None, help="add no older tag that they earn as well")
    add("-z", "--zip-compression-level", metavar="0-9", help="default: the size of zlib's default")
    add_source_options(parser, release_default="the one that is installed, else the newest known")


def run(arguments: argparse.Namespace) -> None:
    from rocmbundle.cli.reporting import reporting
    from rocmbundle.usecases.pack import pack
    from rocmbundle.usecases.settings import PackOptions

    options = {name: getattr(arguments, name) for name in PackOptions.__annotations__}
    with reporting() as progress:
        wheels = pack(arguments.name, wheel_dir=arguments.wheel_dir, progress=progress, **options)
    print(*wheels, sep="\n")

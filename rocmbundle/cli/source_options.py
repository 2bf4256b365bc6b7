"""The options that say which ROCm to use and where to get it."""

from __future__ import annotations

import argparse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAMES = ("rocm", "component", "distro", "mirror", "os_libs", "os_mirror")


def add_source_options(parser: argparse.ArgumentParser, *, release_default: str, component_help: str) -> None:
    group = parser.add_argument_group(
        "which ROCm",
        "Each is also a variable, such as ROCMBUNDLE_OS_MIRROR, and a key of [tool.rocmbundle] in "
        "pyproject.toml. A flag beats the variable, which beats the key.",
    )
    group.add_argument(
        "--rocm",
        metavar="RELEASE",
        help=f"such as 6.2 or 6.2.4; also $ROCM_VERSION (default: {release_default})",
    )
    group.add_argument("--component", metavar="A,B", action="append", help=component_help)
    group.add_argument(
        "--distro", help="which of AMD's builds: el7, el8 or el9 (default: el8, on every host)"
    )
    group.add_argument("--mirror", metavar="URL|FOLDER", help="stands for https://repo.radeon.com")
    group.add_argument(
        "--os-libs",
        metavar="repo|host",
        help="where libnuma, libdrm and the like come from (default: repo for el8 downloads, else host)",
    )
    group.add_argument(
        "--os-mirror", metavar="URL|FOLDER", help="stands for https://repo.almalinux.org/almalinux"
    )


def source_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _NAMES}

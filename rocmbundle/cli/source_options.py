"""The options that say which ROCm to use and where to get it."""

from __future__ import annotations

import argparse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SWITCHES = {
    "--no-signatures": "check no signatures, for a repository that cannot pass; checksums are still checked",
    "--locked": "fail unless rocmbundle.lock covers what is asked for",
    "--offline": "use no network: only the cache, and mirrors that are folders",
}


def add_source_options(
    parser: argparse.ArgumentParser,
    *,
    release_default: str = "the newest known on repo.radeon.com",
    gpu_default: str = "the lock's, else all",
    component_help: str = "repeatable; see `rocmbundle list` (default: the lock's, else those marked there, "
    "which these replace)",
) -> None:
    group = parser.add_argument_group(
        "which ROCm",
        "Each is also a variable, such as ROCMBUNDLE_OS_MIRROR, and a key of [tool.rocmbundle] in "
        "pyproject.toml. A flag beats the variable, which beats the key.",
    )
    group.add_argument(
        "--rocm",
        metavar="RELEASE",
        help=f"such as 6.2 or 6.2.4; also $ROCM_VERSION (default: the lock's, else {release_default})",
    )
    group.add_argument("--component", metavar="A,B", action="append", help=component_help)
    group.add_argument(
        "--gpu",
        metavar="A,B",
        action="append",
        help="whose data the math libraries get: gfx942, MI300X, gfx110x, all or none; repeatable "
        f"(default: {gpu_default})",
    )
    group.add_argument(
        "--aotriton",
        metavar="TARBALL#sha256=HEX",
        action="append",
        help="the URL or path of a release tarball, for the component aotriton; repeatable",
    )
    group.add_argument(
        "--distro",
        help="which of AMD's builds: el7, el8, el9, focal, jammy or noble "
        "(default: the lock's, else el8 on every host)",
    )
    group.add_argument(
        "--mirror", metavar="URL|FOLDER", help="stands for AMD's server, such as https://repo.radeon.com"
    )
    group.add_argument(
        "--os-libs",
        metavar="repo|host",
        help="where libnuma, libdrm and the like come from (default: the lock's, else repo "
        "for el8 downloads, else host)",
    )
    group.add_argument(
        "--os-mirror", metavar="URL|FOLDER", help="stands for https://repo.almalinux.org/almalinux"
    )
    group.add_argument(
        "--key", metavar="FILE", action="append", help="an OpenPGP public key to trust as well; repeatable"
    )
    for flag, meaning in _SWITCHES.items():
        group.add_argument(flag, action="store_true", default=None, help=meaning)


def source_options(arguments: argparse.Namespace) -> dict[str, Any]:
    from rocmbundle.usecases.settings import SourceOptions

    return {name: getattr(arguments, name) for name in SourceOptions.__annotations__}

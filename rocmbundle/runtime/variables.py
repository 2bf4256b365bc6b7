"""The variables that lead Triton and libdrm to a root."""

from __future__ import annotations

import os

from .runtimes import HIP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from .root import Root
    from .runtimes import Runtime

TRITON_HIP = "TRITON_LIBHIP_PATH"
# Before a variable's name: a copy of the value that we gave it. A child can so tell it from the user's.
OURS = "_ROCMBUNDLE_"


def runtime_variables(root: Root, runtime: Runtime | None) -> dict[str, str | None]:
    """None for one that should not be set."""
    # Triton up to 3.5 takes no other name, and it finds the HIP of PyTorch or of AMD's SDK by itself.
    bare = f"{runtime.folder}/{HIP}" if runtime and not runtime.modules else ""
    gpu_names = f"{root.folder}/share/libdrm"
    return {
        "TRITON_HIP_LLD_PATH": root.find_tool("ld.lld"),
        TRITON_HIP: bare if os.path.isfile(bare) else None,
        "AMDGPU_ASIC_ID_TABLE_PATHS": gpu_names if os.path.isfile(f"{gpu_names}/amdgpu.ids") else None,
    }


def users_value(name: str, environ: Mapping[str, str]) -> str | None:
    value = environ.get(name)
    return None if value == environ.get(OURS + name) else value


def export(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if users_value(name, os.environ) is not None:
            continue
        if value is not None:
            os.environ[name] = os.environ[OURS + name] = value
        elif name == TRITON_HIP and name in os.environ:  # inherited, and it would be a second runtime
            del os.environ[name], os.environ[OURS + name]

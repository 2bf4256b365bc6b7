"""The variables that lead compilers, CMake and Triton to a root."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping

from rocmbundle.runtime import RocmBundleError, Root
from rocmbundle.runtime.places import absolute_sys_path
from rocmbundle.runtime.root import LIBRARY_FOLDERS
from rocmbundle.runtime.runtimes import HIP, Runtime, installed_runtimes
from rocmbundle.runtime.variables import OURS, runtime_variables


def root_variables(root: Root, environ: Mapping[str, str]) -> dict[str, str]:
    """They override what `environ` has, and go first in its lists."""
    if os.pathsep in root.folder:
        raise RocmBundleError(
            f"{root.folder} cannot go into a search path, since a colon ends an entry. Rename it."
        )
    hip, bitcode = root.find_library(HIP), root.find("ocml.bc")
    variables = {"ROCM_PATH": root.folder, "HIP_PATH": root.folder, "HIP_PLATFORM": "amd"}
    if bitcode:
        variables["HIP_DEVICE_LIB_PATH"] = os.path.dirname(bitcode)
    # Triton must launch through the HIP that made its tensors.
    has_torch = any("torch" in each.modules for each in installed_runtimes(absolute_sys_path(), None))
    for name, value in runtime_variables(root, Runtime(hip) if hip and not has_torch else None).items():
        if value:
            variables[name] = variables[OURS + name] = value
    for name, folder in _list_entries(root).items():
        if os.path.isdir(folder):
            others = (
                entry
                for entry in environ.get(name, os.defpath * (name == "PATH")).split(os.pathsep)
                if entry not in ("", folder)
            )
            variables[name] = os.pathsep.join([folder, *others])
    return variables


def run_path_variables(root: Root | None, environ: Mapping[str, str]) -> dict[str, str]:
    """What is built and not vendored finds a bundle's libraries only if it is linked with their folder."""
    if root is None or not root.is_portable():
        return {}
    flags = shlex.join(["-Xlinker", "-rpath", "-Xlinker", f"{root.folder}/lib"])
    return {"LDFLAGS": f"{environ.get('LDFLAGS', '')} {flags}".strip()}


def _list_entries(root: Root) -> dict[str, str]:
    """A root that holds a whole system must not come first for everything else in it."""
    if os.path.realpath(root.folder) == "/usr":
        return {}
    entries = {"CMAKE_PREFIX_PATH": root.folder, "PATH": f"{root.folder}/bin"}
    if os.path.isdir(f"{root.folder}/conda-meta"):
        return entries
    found = root.find_library(HIP)
    libraries = os.path.dirname(found) if found else f"{root.folder}/{LIBRARY_FOLDERS[0]}"
    return {
        **entries,
        "CPATH": f"{root.folder}/include",
        "LIBRARY_PATH": libraries,
        "LD_LIBRARY_PATH": libraries,
    }

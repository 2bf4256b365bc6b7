"""The variables that lead a build to a root."""

from __future__ import annotations

import logging
import os
import shlex
from collections.abc import Mapping

from rocmbundle.bundle.description import FILE_NAME
from rocmbundle.model.manifests import catalogue
from rocmbundle.runtime import Root
from rocmbundle.runtime.search import Search

log = logging.getLogger(__name__)


def build_variables(root: Root | None, environ: Mapping[str, str]) -> dict[str, str]:
    """None of them overrides the user's $ROCM_PATH, or hides an installed compiler of that release."""
    if root is None:
        return {}
    if chosen := environ.get("ROCM_PATH"):
        if os.path.realpath(os.path.expanduser(chosen)) != os.path.realpath(root.folder):
            log.warning("$ROCM_PATH leads the build to %s, but the wheel gets %s.", chosen, root.folder)
            return {}
    elif _installed_compiler(root):
        return {}
    first = {"CMAKE_PREFIX_PATH": root.folder}
    if _is_bundle(root) and all(map(root.find_tool, _compiler_programs())):
        first["PATH"] = f"{root.folder}/bin"
    lists = {name: os.pathsep.join(filter(None, (entry, environ.get(name)))) for name, entry in first.items()}
    return {"ROCM_PATH": chosen or root.folder, **lists}


def run_path_variables(root: Root | None, environ: Mapping[str, str]) -> dict[str, str]:
    """What is built and not vendored finds a bundle's libraries only if it is linked with their folder."""
    if root is None or not _is_bundle(root):
        return {}
    flags = shlex.join(["-Xlinker", "-rpath", "-Xlinker", f"{root.folder}/lib"])
    return {"LDFLAGS": f"{environ.get('LDFLAGS', '')} {flags}".strip()}


def _installed_compiler(root: Root) -> bool:
    search = Search(
        release=root.release,
        need=["hipcc"],
        objection=lambda other: "is a bundle" if _is_bundle(other) else None,
    )
    return search.root is not None


def _compiler_programs() -> list[str]:
    return [name for component in catalogue().components.values() for name in component.programs]


def _is_bundle(root: Root) -> bool:
    return (root.path / FILE_NAME).is_file()

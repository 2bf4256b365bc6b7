"""Which Python package of a wheel holds the bundle, and which activate it."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from rocmbundle.model.errors import unknown_name
from rocmbundle.wheel.reader import Wheel, installed_path, lands_elsewhere


@dataclass(frozen=True)
class Placement:
    """Folders relative to site-packages."""

    holder: str
    activators: tuple[str, ...]


def graft_folder(wheel: Wheel) -> str:
    """Where libraries that are not ROCm's go, as with auditwheel."""
    return f"{wheel.path.name.partition('-')[0]}.libs"


def place_bundle(wheel: Wheel, linked_paths: Collection[str], chosen: str | None) -> Placement:
    """The holder is the chosen package, else the project's namesake, else the first that links to ROCm."""
    packages = _packages(map(installed_path, wheel.members))
    outermost = sorted(package for package in packages if _outermost(package, packages) is None)
    linking = sorted({package for path in linked_paths if (package := _outermost(path, packages))})
    if chosen is not None:
        holder = chosen.strip("/").replace(".", "/")
        if holder not in packages:
            raise unknown_name("package", chosen, [package.replace("/", ".") for package in outermost])
    else:
        named = [
            package for package in outermost if canonicalize_name(package.replace("/", ".")) == wheel.project
        ]
        # A lone extension module has no package, and finds the bundle by its search path alone.
        holder = [*named, *linking, *outermost, graft_folder(wheel)][0]
    return Placement(holder, tuple(sorted({holder, *linking} & packages)))


def _packages(paths: Iterable[str]) -> set[str]:
    inits = (path for path in paths if "/" in path and not lands_elsewhere(path))
    return {
        folder
        for folder, name in map(posixpath.split, inits)
        if name == "__init__.py" or (name.startswith("__init__.") and name.endswith(".so"))
    }


def _outermost(path: str, packages: set[str]) -> str | None:
    """The topmost package above a path. Namespace folders, which have no __init__, do not count."""
    parts = path.split("/")
    return next(
        filter(packages.__contains__, ("/".join(parts[:depth]) for depth in range(1, len(parts)))), None
    )

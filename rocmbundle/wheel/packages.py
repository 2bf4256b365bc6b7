"""Which Python package of a wheel holds the bundle, and which activate it."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from rocmbundle.model.errors import WheelError, unknown_name
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.options import Options
from rocmbundle.wheel.reader import Wheel, lands_elsewhere

_NAMESPACE = re.compile(rb"\b(?:extend_path|declare_namespace)\(")


@dataclass(frozen=True)
class Placement:
    """Packages are folders relative to site-packages."""

    holder: str
    activators: tuple[str, ...]  # each gets the run-time module
    inits: tuple[str, ...] = ()  # the members that get the call
    modules: tuple[str, ...] = ()  # likewise, but they are in no package, and call the holder's


def graft_folder(wheel: Wheel, options: Options) -> str:
    """Where libraries that are not ROCm's go, as with auditwheel."""
    return wheel.name.distribution + options.lib_sdir


def place_bundle(
    wheel: Wheel, linked_paths: Collection[str], earlier: Placement | None, options: Options
) -> Placement:
    """The holder is the chosen package, else the project's namesake, else the first that links to ROCm.

    `earlier` is how the wheel was left when it was vendored before.
    """
    names = wheel.installed_files
    packages = _packages(wheel)
    sizes = Counter(package for path in sorted(names) if (package := _outermost(path, packages)))
    outermost = [package for package, _ in sizes.most_common()]
    linking = sorted({package for path in linked_paths if (package := _outermost(path, packages))})
    if options.package is not None:
        holder = package_folder(options.package)
        if holder not in packages:
            raise unknown_name("package", options.package, [each.replace("/", ".") for each in outermost])
    else:
        kept = [earlier.holder] if earlier and earlier.holder in packages else []
        named = [
            each for each in outermost if canonicalize_name(each.replace("/", ".")) == wheel.name.project
        ]
        # A lone extension module has no package, and finds the bundle by its search path alone.
        holder = [*kept, *named, *linking, *outermost, graft_folder(wheel, options)][0]

    # Triton finds the bundle only by activation, and nothing tells which of the packages calls it.
    needs_activation = uses_triton(wheel) or not linked_paths
    wanted = {holder, *(outermost if needs_activation else linking)} & packages
    activators = tuple(sorted({*wanted, *(earlier.activators if earlier else ())}))
    if not options.inject:
        return Placement(holder, activators)
    inits = tuple(names[path] for package in activators if (path := f"{package}/__init__.py") in names)
    if inits or not needs_activation:
        return Placement(holder, activators, inits)
    modules = tuple(name for path, name in names.items() if _is_plain_module(path))
    if packages or not modules:
        raise WheelError(
            f"{wheel.path} has no __init__.py or plain module, so nothing would activate its ROCm.\n"
            "Add one, or pass --no-inject and point $TRITON_HIP_LLD_PATH and the like at the bundle yourself."
        )
    holder = f"_{wheel.name.project.replace('-', '_')}_rocm"
    return Placement(holder, (holder,), modules=modules)


def package_folder(package: str) -> str:
    return package.strip("/").replace(".", "/")


def uses_triton(wheel: Wheel) -> bool:
    return not catalogue().triton_projects.isdisjoint({wheel.name.project, *wheel.required_projects})


def _is_plain_module(path: str) -> bool:
    parts = path.removesuffix(".py").split("/")
    return path.endswith(".py") and parts[-1] != "__init__" and all(map(str.isidentifier, parts))


def _packages(wheel: Wheel) -> set[str]:
    names = wheel.installed_files
    modules = defaultdict(list)
    for folder, name in map(posixpath.split, names):
        if folder and name.endswith((".py", ".so")) and not lands_elsewhere(f"{folder}/"):
            modules[folder].append(name)

    def is_shared(folder: str) -> bool:
        """An old-style namespace, whose __init__.py each project in it overwrites."""
        return modules[folder] == ["__init__.py"] and bool(
            _NAMESPACE.search(wheel.read(names[f"{folder}/__init__.py"]))
        )

    with_init = (
        folder for folder, files in modules.items() if any(name.startswith("__init__.") for name in files)
    )
    return {folder for folder in with_init if not is_shared(folder)}


def _outermost(path: str, packages: set[str]) -> str | None:
    """The topmost package above a path. Namespace folders, which have no __init__, do not count."""
    parts = path.split("/")
    return next(
        filter(packages.__contains__, ("/".join(parts[:depth]) for depth in range(1, len(parts)))), None
    )

"""Which Python package of a wheel holds the bundle, and which activate it."""

from __future__ import annotations

import logging
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from rocmbundle.model.errors import WheelError, unknown_name
from rocmbundle.model.options import Options
from rocmbundle.wheel.injection import RUNTIME_PACKAGE
from rocmbundle.wheel.reader import Wheel, lands_elsewhere
from rocmbundle.wheel.triton import uses_triton

log = logging.getLogger(__name__)

_EXTENSION = re.compile(r"(?:\.(?:abi3|cpython|pypy|graalpy)[^./]*)?\.so$")
_NAMESPACE = re.compile(rb"\b(?:extend_path|declare_namespace)\(")


@dataclass(frozen=True)
class Placement:
    """Packages are folders relative to site-packages."""

    holder: str
    activators: tuple[str, ...]  # each gets the run-time module
    # The members that get the call, each with the package whose run-time module it calls if not its own.
    callers: Mapping[str, str] = field(default_factory=dict)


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
    # Triton finds the bundle only by activation, and nothing tells which of the packages calls it.
    needs_activation = uses_triton(wheel) or not linked_paths
    links_outside = any(not (_outermost(path, packages) or lands_elsewhere(path)) for path in linked_paths)
    # Beside packages, a folder with no __init__.py more likely holds examples than a namespace.
    modules = [path for path in names if _is_plain_module(path) and not (packages and "/" in path)]
    sources = _imported_sources(names)
    if options.package is not None:
        holder = package_folder(options.package)
        if holder not in packages:
            raise unknown_name("package", options.package, [each.replace("/", ".") for each in outermost])
    else:
        kept = [earlier.holder] if earlier and earlier.holder in packages else []
        named = [each for each in outermost if _is_named(each, wheel)]
        # A stray package beside the real module, such as tests, may be shared with other projects.
        is_stray = links_outside or any(_is_named(path.removesuffix(".py"), wheel) for path in modules)
        holder = [*kept, *named, *linking, *([] if is_stray else outermost), graft_folder(wheel, options)][0]

    wanted = {holder, *(outermost if needs_activation else linking)} & packages
    activators = sorted({*wanted, *(earlier.activators if earlier else ())})
    callers = {names[path]: "" for package in activators if (path := f"{package}/__init__.py") in sources}
    if options.inject and not sources.isdisjoint(modules) and (needs_activation or links_outside):
        private = f"_{wheel.name.project.replace('-', '_')}_rocm"
        activators.append(private)
        callers |= {names[path]: private for path in modules if path in sources}
    if options.inject and needs_activation and not callers:
        raise WheelError(
            f"{wheel.path} has no __init__.py or lone module that Python runs, so nothing would activate "
            "its ROCm.\n"
            "Give each package an __init__.py that stays uncompiled. Or pass --no-inject, and point "
            "$TRITON_HIP_LLD_PATH and the like at the bundle yourself."
        )
    for package in sorted(wanted) if options.inject else ():
        if f"{package}/__init__.py" not in sources:
            log.warning(
                "%s has a compiled __init__, so ROCm is not activated for it.\n"
                "Leave that file uncompiled, or call activate() of its module %s in it.",
                package,
                RUNTIME_PACKAGE,
            )
    return Placement(holder, tuple(activators), callers if options.inject else {})


def _imported_sources(paths: Collection[str]) -> set[str]:
    """Python passes over a source that has an extension of its name beside it, as mypyc leaves them."""
    compiled = {_EXTENSION.sub(".py", path) for path in paths if path.endswith(".so")}
    return {path for path in paths if path.endswith(".py")} - compiled


def _is_named(path: str, wheel: Wheel) -> bool:
    return canonicalize_name(path.replace("/", ".")) == wheel.name.project


def package_folder(package: str) -> str:
    return package.strip("/").replace(".", "/")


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

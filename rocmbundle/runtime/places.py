"""The places where a root may be, in the order of the search."""

from __future__ import annotations

import os
import sys

from .release import Release
from .root import list_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

BUNDLE_FOLDER = "third_party/rocm"
BUNDLE_POINTER = "bundle.path"
SHARED_MARK = "rocmbundle.shared"  # in a package that `pack` has made
FORCED_ROOT = "ROCMBUNDLE_ROOT"
IN_WHEEL = __package__ != "rocmbundle.runtime"
_WORLD_WRITABLE = 0o002


class Place:
    """A candidate for the root, with the reason when it is out of the running from the start."""

    def __init__(self, label: str, folder: str = "", refusal: str | None = None) -> None:
        self.label = label
        self.folder = folder
        self.refusal = refusal


def places(anchor: str | os.PathLike[str] | None, first: str | None = None) -> Iterator[Place]:
    """Yield the places lazily, so that an early hit costs no further look at the disk."""
    if os.environ.get(FORCED_ROOT):
        yield _from_variable(FORCED_ROOT)
        return
    if first:
        yield Place(first, first)
    if anchor is not None:
        yield _beside(os.path.abspath(anchor))
    elif not IN_WHEEL:
        yield _in_project()
    else:
        folder = wheel_bundle()  # a wheel's copy ignores the current folder
        yield Place(folder, folder)
    yield _from_variable("ROCM_PATH")
    yield Place("/opt/rocm", "/opt/rocm")
    yield _from_variable("ROCM_HOME")
    yield _from_variable("HIP_PATH")
    yield from _side_by_side("/opt", "rocm-")
    yield from _side_by_side("/opt/rocm", "core-")
    yield from _packed()
    sdk = find_package("_rocm_sdk_core", absolute_sys_path())
    yield Place(sdk, sdk) if sdk else Place("AMD's rocm-sdk-core wheel", refusal="not installed")
    yield _from_variable("CONDA_PREFIX")
    yield Place("/usr", "/usr")
    yield _above_hipcc()


def wheel_bundle() -> str:
    return bundle_of(os.path.dirname(os.path.abspath(__file__)), import_path())[0]


def bundle_of(copy: str, sys_path: Sequence[str]) -> tuple[str, bool]:
    """The bundle that a copy of this module goes with, and whether the wheel's search paths lead there.

    The pointer has the way to it. After a NUL it may name a shared package, which can be installed elsewhere.
    """
    with open(os.path.join(copy, BUNDLE_POINTER), "rb") as file:
        way, _, shared = os.fsdecode(file.read()).partition("\0")
    beside = os.path.normpath(os.path.join(copy, way))
    package = shared and find_package(shared, sys_path)
    folder = f"{package}/{BUNDLE_FOLDER}" if package else beside
    return folder, folder == beside


def project_folder() -> str:
    """The nearest folder, from the current one up, that has a pyproject.toml; else the current one."""
    folder = current = os.getcwd()
    while not os.path.isfile(os.path.join(folder, "pyproject.toml")):
        parent = os.path.dirname(folder)
        if parent == folder or _is_world_writable(parent):
            return current
        folder = parent
    return folder


def is_planted(path: str) -> bool:
    """Whether another user put this in a folder that all users share, such as /tmp."""
    try:
        return _is_world_writable(os.path.dirname(path)) and os.lstat(path).st_uid not in (0, os.geteuid())
    except OSError:
        return False


def absolute_sys_path() -> list[str]:
    return [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]


def import_path() -> list[str]:
    """With the relative entries too, since an import would look there."""
    try:
        return [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
    except OSError:  # the current folder is gone
        return absolute_sys_path()


def find_package(name: str, sys_path: Sequence[str]) -> str | None:
    """The folder that importing it would take."""
    return next((f"{site}/{name}" for site in sys_path if os.path.isfile(f"{site}/{name}/__init__.py")), None)


def _packed() -> Iterator[Place]:
    packages = [
        f"{site}/{name}"
        for site in absolute_sys_path()
        for name in sorted(list_folder(site))
        if name.isidentifier() and os.path.isfile(f"{site}/{name}/{SHARED_MARK}")
    ]
    if not packages:
        yield Place("wheels of `rocmbundle pack`", refusal="not installed")
    for package in packages:
        yield Place(f"{package}/{BUNDLE_FOLDER}", f"{package}/{BUNDLE_FOLDER}")


def _above_hipcc() -> Place:
    """What `spack load`, `module load` and `nix shell` leave to go by."""
    folders = filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))
    for hipcc in filter(os.path.isfile, (f"{folder}/hipcc" for folder in folders)):
        prefix = os.path.dirname(os.path.dirname(os.path.realpath(hipcc)))
        return Place(f"{prefix} (of the hipcc on $PATH)", prefix)
    return Place("hipcc on $PATH", refusal="not found")


def _is_world_writable(folder: str) -> bool:
    return bool(os.stat(folder).st_mode & _WORLD_WRITABLE)


def _in_project() -> Place:
    try:
        folder = os.path.join(project_folder(), BUNDLE_FOLDER)
    except OSError as error:
        return Place(BUNDLE_FOLDER, refusal=f"the current folder cannot be read ({error.strerror})")
    if is_planted(os.path.dirname(folder)):
        return Place(folder, refusal="belongs to another user, in a folder that anyone may write to")
    return Place(folder, folder)


def _beside(anchor: str) -> Place:
    """A module deep in a package finds the bundle at the package's top."""
    folder = anchor if os.path.isdir(anchor) else os.path.dirname(anchor)
    while not os.path.isdir(os.path.join(folder, BUNDLE_FOLDER)):
        parent = os.path.dirname(folder)
        if parent == folder or not os.path.isfile(f"{parent}/__init__.py") or _is_world_writable(parent):
            break
        folder = parent
    bundle = os.path.join(folder, BUNDLE_FOLDER)
    return Place(bundle, bundle)


def _from_variable(name: str) -> Place:
    value = os.environ.get(name)
    if not value:
        return Place(f"${name}", refusal="not set" if value is None else "empty")
    return Place(f"${name} ({value!r})", os.path.expanduser(value))


def _side_by_side(parent: str, prefix: str) -> Iterator[Place]:
    """Folders such as /opt/rocm-6.2.4, the newest first."""
    names = [name for name in list_folder(parent) if name.startswith(prefix)]
    if not names:
        yield Place(f"{parent}/{prefix}*", refusal="does not exist")
    for name in sorted(names, key=lambda name: (Release.leading(name[len(prefix) :]) or (), name))[::-1]:
        yield Place(f"{parent}/{name}", f"{parent}/{name}")

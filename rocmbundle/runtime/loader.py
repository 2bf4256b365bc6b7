"""Loading libraries from a root, and pointing Triton at it."""

from __future__ import annotations

import os
from _thread import RLock

from .errors import LoadError, RootNotFoundError
from .places import find_installed, wheel_bundle
from .release import Release
from .root import Root
from .search import resolve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import CDLL

_lock = RLock()
# Libraries of two releases must not meet, so the first root that is used serves the whole process.
_process_root: Root | None = None


def load(name: str, *, anchor: str | os.PathLike[str] | None = None, rocm: str | None = None) -> CDLL:
    """Load a library, such as "amdhip64", from the root of this process.

    The first call to load() or activate() finds that root as resolve() does. Raises RootNotFoundError or
    LoadError.
    """
    import contextlib
    import ctypes

    path = str(_settle_root(anchor, rocm, [name]).library(name))
    # A copy with this SONAME may be loaded from elsewhere; opening ours by path would then map both.
    with contextlib.suppress(OSError):
        return ctypes.CDLL(os.path.basename(path), mode=os.RTLD_NOLOAD)
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise LoadError(
            f"cannot load {path}: {error}\n"
            "Install what it lacks, or run `rocmbundle fetch` for a ROCm that brings its system libraries."
        ) from None


def activate(*, anchor: str | os.PathLike[str] | None = None, rocm: str | None = None) -> Root:
    """Make the root of this process the one that Triton finds, and return it.

    Loads nothing, and leaves alone every variable that is already set.
    """
    root = _settle_root(anchor, rocm, [])
    _export(root)
    return root


def activate_bundle() -> None:
    """Activate a wheel's own bundle. `vendor` puts a call to this into the package's __init__.py."""
    global _process_root
    root = Root(wheel_bundle())
    with _lock:
        _process_root = _process_root or root
    _export(root)


def _settle_root(anchor: str | os.PathLike[str] | None, rocm: str | None, need: list[str]) -> Root:
    global _process_root
    with _lock:
        if _process_root is None:
            _process_root = resolve(anchor=anchor, rocm=rocm, need=need)
        root = _process_root
    missing = [name for name in need if root.find_library(name) is None]
    if rocm is not None and not Release.parse(rocm).accepts(root.release):
        missing.append(f"release {rocm}")
    if missing:
        raise RootNotFoundError(
            f"this process uses the ROCm in {root.folder}, which lacks {' and '.join(missing)}. "
            "Files of two roots are never mixed: put a root that has everything first in the search."
        )
    return root


def _export(root: Root) -> None:
    linker = root.find_tool("ld.lld")
    if linker:
        os.environ.setdefault("TRITON_HIP_LLD_PATH", linker)
    hip = root.find_library("amdhip64")
    # Triton must launch through the HIP that made its tensors, and it finds PyTorch's by itself.
    if hip and not (find_installed("torch/lib/libamdhip64.so") or find_installed("_rocm_sdk_core")):
        bare = os.path.join(os.path.dirname(hip), "libamdhip64.so")  # Triton up to 3.5 takes no other name
        if os.path.isfile(bare):
            os.environ.setdefault("TRITON_LIBHIP_PATH", bare)
    gpu_names = f"{root.folder}/share/libdrm"
    if os.path.isfile(f"{gpu_names}/amdgpu.ids"):
        os.environ.setdefault("AMDGPU_ASIC_ID_TABLE_PATHS", gpu_names)

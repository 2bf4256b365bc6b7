"""The root and the runtime of this process."""

from __future__ import annotations

import os
import sys
from _thread import RLock

from .errors import LoadError, RootNotFoundError
from .places import FORCED_ROOT
from .release import Release
from .search import resolve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import CDLL

    from .activation import Activation
    from .root import Root

_LOCK = "_rocmbundle_lock"
# Libraries of two releases must not meet, so the first root that is used serves the whole process.
_activation: Activation | None = None
# The thread that holds the lock may not exist in the child.
os.register_at_fork(after_in_child=lambda: vars(sys).pop(_LOCK, None))


def load(name: str, *, anchor: str | os.PathLike[str] | None = None, rocm: str | None = None) -> CDLL:
    """Load a library, such as "amdhip64", from the one runtime of this process.

    The first call to load() or activate() settles that. Raises RootNotFoundError, LoadError or ConflictError.
    """
    import ctypes

    from .preload import open_library

    library = _settle(anchor, rocm, [name]).find(name)
    try:
        return ctypes.CDLL(open_library(library))
    except OSError as error:
        raise LoadError(
            f"cannot load {library.path}: {error}\n"
            "Install what it lacks, or run `rocmbundle fetch` for a ROCm that brings its system libraries."
        ) from None


def activate(*, anchor: str | os.PathLike[str] | None = None, rocm: str | None = None) -> Root:
    """Make the runtime of this process the one that Triton and hip-python find, and return the root.

    The runtime is a compatible HIP that is loaded, else one that PyTorch or AMD's SDK will load, else that of
    the root, which is found as by resolve(). Variables that the user has set are left alone.
    """
    from .variables import export, runtime_variables

    activation = _settle(anchor, rocm, [])
    with _lock():
        export(runtime_variables(activation.root, activation.runtime))
    return activation.root


def activate_bundle() -> None:
    """`vendor` puts a call to this into a package's __init__.py, so it raises only ImportError."""
    try:
        activate()
    except RootNotFoundError as error:
        found, _, remedy = str(error).rpartition("\n")
        if not os.environ.get(FORCED_ROOT):
            remedy = "The first of these comes with this package: install it again, with its dependencies."
        raise LoadError(f"{found}\n{remedy}") from None


def _lock() -> RLock:
    """Each wheel has its own copy of this module, and all must take turns."""
    lock: RLock = vars(sys).setdefault(_LOCK, RLock())
    return lock


def _settle(anchor: str | os.PathLike[str] | None, rocm: str | None, need: list[str]) -> Activation:
    from .activation import Activation

    global _activation
    with _lock():
        if _activation is None:
            _activation = Activation(resolve(anchor=anchor, rocm=rocm, need=need))
    root = _activation.root
    missing = [name for name in need if root.find_library(name) is None]
    if rocm is not None and not Release.parse(rocm).accepts(root.release):
        missing.append(f"release {rocm}")
    if missing:
        raise RootNotFoundError(
            f"this process uses the ROCm in {root.folder}, which lacks {' and '.join(missing)}. "
            "Files of two roots are never mixed: put a root that has everything first in the search."
        )
    return _activation

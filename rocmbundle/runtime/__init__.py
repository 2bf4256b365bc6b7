"""rocmbundle's run-time part (MIT licence): find a ROCm root and load from it.

This package is copied unchanged into every vendored wheel, so it uses relative imports, the standard library
and Python 3.8. It runs at each import of such a wheel, so it puts off pathlib and ctypes until they are
needed, and does without typing, dataclasses and re.
"""

from .errors import ConflictError, RocmBundleError, RootNotFoundError
from .loader import activate, activate_bundle, load
from .release import Release
from .root import Root
from .search import resolve

__all__ = [
    "ConflictError",
    "Release",
    "RocmBundleError",
    "Root",
    "RootNotFoundError",
    "activate",
    "activate_bundle",
    "load",
    "resolve",
]

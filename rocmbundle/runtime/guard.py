"""Stopping the import of a package that would load a second runtime."""

from __future__ import annotations

import sys

from .errors import ConflictError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any


class Guard:
    """A finder for sys.meta_path. Only an import fails: importlib.util.find_spec still finds the package."""

    def __init__(self, rocm_refusals: dict[str, str]) -> None:
        self.rocm_refusals = rocm_refusals  # each wheel has its own copy of this class

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.rocm_refusals:
            return None
        for finder in sys.meta_path:
            if hasattr(finder, "find_spec") and not hasattr(finder, "rocm_refusals"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    spec.loader = _Refusal(spec.loader, self.rocm_refusals[name])  # type: ignore[assignment]
                    return spec
        return None


class _Refusal:
    def __init__(self, loader: object, message: str) -> None:
        self._loader, self._message = loader, message

    def create_module(self, spec: ModuleSpec) -> None:
        raise ConflictError(f"cannot import {spec.name}: {self._message}")

    def exec_module(self, module: object) -> None:
        raise ConflictError(self._message)

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

"""Find, fetch and vendor ROCm, so that HIP and Triton wheels run with no ROCm install."""

from __future__ import annotations

from .runtime import ConflictError, Release, RocmBundleError, Root, RootNotFoundError, activate, load, resolve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .usecases.fetch import fetch
    from .usecases.lock import lock
    from .usecases.pack import pack
    from .usecases.vendor import vendor
    from .usecases.verify import verify

__version__ = "0.2.0"
__all__ = [
    "ConflictError",
    "Release",
    "RocmBundleError",
    "Root",
    "RootNotFoundError",
    "activate",
    "fetch",
    "load",
    "lock",
    "pack",
    "resolve",
    "vendor",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The commands pull in third-party packages, which a program that only resolves should not pay for.
        if name in ("fetch", "lock", "pack", "vendor", "verify"):
            from importlib import import_module

            return getattr(import_module(f"{__name__}.usecases.{name}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Making one runtime that of the process."""

from __future__ import annotations

import os
import sys

from .choice import NEEDS_FILE, Needs, conflict
from .errors import ConflictError, LoadError
from .library import Library, bare_name
from .places import FORCED_ROOT, IN_WHEEL, bundle_of, import_path
from .preload import answer_to_bare_name, open_library, open_path
from .root import Root
from .runtimes import HIP, HSA, Runtime, installed_runtimes, loaded_runtimes
from .search import Search
from .variables import TRITON_HIP, users_value

# hip-python opens these by their bare names.
_BY_BARE_NAME = (HIP, "libhiprtc.so")
# HIP opens it by its SONAME, and in the end looks in the current folder.
_COMGR = "libamd_comgr.so"
_HERE = os.path.dirname(os.path.abspath(__file__))


class Activation:
    """Loads the runtime for a root. Raises ConflictError."""

    def __init__(self, root: Root) -> None:
        self.root = root
        self._bundle, self._is_on_search_path = bundle_of(_HERE, import_path()) if IN_WHEEL else ("", True)
        self.needs = _needs_of(root, self._bundle)
        self.runtime = own = self.needs.own
        if own is None:
            return
        loaded = loaded_runtimes(bare_name(own.path))
        installed = installed_runtimes(import_path(), users_value(TRITON_HIP, os.environ))
        forced = self._forced(own)
        chosen = self.needs.choose(loaded, forced, installed) or own
        self.runtime = runtime = next((other for other in installed if other.is_same(chosen)), chosen)
        is_free = not (loaded or forced or runtime.is_same(own))
        if is_free and self.needs.takes_any and runtime.library.soname != own.library.soname:
            return  # Triton finds it by itself, and until then another wheel may still load its own
        try:
            self._enter(runtime, installed, is_loaded=bool(loaded))
        except OSError as error:
            if is_free:
                self.runtime = own
                try:  # noqa: SIM105 - contextlib is slow to import
                    self._enter(own, installed, is_loaded=False)
                except OSError:
                    pass
            elif not runtime.is_same(own):
                raise LoadError(f"cannot load {runtime}: {error}\nRepair or remove that ROCm.") from None
            # If ours does not load, whoever needs it gets the loader's error. A package may well do without.

    def _enter(self, runtime: Runtime, installed: list[Runtime], *, is_loaded: bool) -> None:
        """Load it, and keep out the packages that would load another. Raises OSError."""
        others = [other for other in installed if not other.is_same(runtime)]
        reasons = {other: self.needs.misfit(other) for other in others}
        if not is_loaded:
            self._settle_hsa(runtime)
            for other in others:
                if not (reasons[other] or other.is_found_by_soname):
                    reasons[other] = "it would be a second copy"
        # A PyTorch that is yet to come needs the bare names, and would bind to what has taken them.
        self._preload(runtime, bare_names=all(reasons[other] for other in others if other.has_bare_names))
        for name in () if self._is_on_search_path else self.needs.linked:
            if path := self.root.find_library(name):
                open_library(Library(path))
        if refusals := {
            module: conflict(runtime, other, why)
            for other, why in reasons.items()
            if why
            for module in other.modules
        }:
            from .guard import Guard

            sys.meta_path.insert(0, Guard(refusals))

    def find(self, name: str) -> Library:
        """The runtime's library, or else the root's."""
        ours = Library(self.root.find_library(name) or str(self.root.library(name)))  # pathlib is slow
        runtime, own = self.runtime, self.needs.own
        if runtime is None or runtime.folder == ours.folders[0]:
            return ours
        if theirs := runtime.find(bare_name(name) if self.needs.takes_any else ours.soname or name):
            return theirs
        if not (own and runtime.is_same(own)) and not self.needs.may_mix_with(runtime):
            raise ConflictError(
                conflict(runtime, own, f"it lacks {ours.soname}, and ours is of another release")
            )
        return ours

    def _forced(self, own: Runtime) -> Runtime | None:
        if not os.environ.get(FORCED_ROOT):
            return None
        return Runtime(str(self.root.library(bare_name(own.path))))

    def _settle_hsa(self, runtime: Runtime) -> None:
        """Every release has the same SONAME for it, so HIP binds to whichever is loaded first."""
        if host := wsl_hsa():
            if not runtime.modules:
                try:
                    open_library(Library(host))
                except OSError as error:
                    raise LoadError(
                        f"cannot load WSL's HSA runtime {host}: {error}\nInstall it again."
                    ) from None
            return
        for other in loaded_runtimes(HSA):
            releases = {each.release and each.release[:2] for each in (other, runtime)}
            if not other.is_renamed and len(releases - {None}) > 1:
                raise ConflictError(conflict(other, runtime, "HIP and HSA must be of one release"))

    def _preload(self, runtime: Runtime, *, bare_names: bool) -> None:
        if IN_WHEEL and runtime.folder == f"{self._bundle}/lib":
            # Its search paths need no help, and its bare names are forwarders.
            names = [
                name for name in _BY_BARE_NAME if bare_names and os.path.isfile(f"{runtime.folder}/{name}")
            ]
            for path in (runtime.path, *(f"{runtime.folder}/{name}" for name in names)):
                open_path(path)
            return
        # What we still supply may link to a library that the other has too.
        pulled = self.needs.pulled if any(runtime.find(name) is None for name in self.needs.linked) else []
        for name in dict.fromkeys(
            (bare_name(runtime.path), *_BY_BARE_NAME, _COMGR, *self.needs.linked, *pulled)
        ):
            if library := runtime.find(name):
                open_library(library)
                if bare_names and name in _BY_BARE_NAME:
                    answer_to_bare_name(library)


def is_wsl(top: str = "") -> bool:
    return os.path.exists(f"{top}/dev/dxg") and not os.path.exists(f"{top}/dev/kfd")


def wsl_hsa(top: str = "") -> str | None:
    """WSL2 reaches the GPU through /dev/dxg, which only the HSA that is installed for it knows."""
    if not is_wsl(top):
        return None
    root = Search(need=[HSA], objection=_unless_for_wsl).root
    return root.find_library(HSA) if root else None


def _unless_for_wsl(root: Root) -> str | None:
    if root.is_portable():
        return "is not the host's"
    try:
        with open(root.find_library(HSA) or "", "rb") as file:
            data = file.read()
    except OSError:
        data = b""
    return None if b"dxg" in data or b"dxcore" in data else "is not for WSL"


def _needs_of(root: Root, bundle: str) -> Needs:
    if not IN_WHEEL:
        return Needs(root)
    with open(os.path.join(_HERE, NEEDS_FILE), encoding="utf-8") as file:
        return Needs(Root(bundle) if os.path.isdir(bundle) else root, file.read())

"""Which runtime a process uses. This loads nothing."""

from __future__ import annotations

from .errors import ConflictError
from .library import bare_name
from .root import list_folder
from .runtimes import HIP, HSA, Runtime

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .root import Root

NEEDS_FILE = "bundle.needs"
ANY_RELEASE = "*"  # Triton opens HIP by its bare name, so a wheel that has nothing else can take any


class Needs:
    """What a wheel, or a user of a root, asks of a runtime.

    `text` has a line for each library that is linked to: its SONAME, then its symbol versions.
    """

    def __init__(self, root: Root, text: str = "") -> None:
        rows = [line.split() for line in text.splitlines() if line.strip()]
        self.takes_any = [ANY_RELEASE] in rows
        self.linked = {row[0]: set(row[1:]) for row in rows if row[0] != ANY_RELEASE}
        path = root.find_library(HIP) or root.find_library(HSA)
        self.own = Runtime(path) if path else None

    @property
    def pulled(self) -> list[str]:
        """The ROCm libraries beside our own runtime. In a bundle, only those have bare names."""
        names = list_folder(self.own.folder) if self.own else []
        return sorted(name for name in names if name != bare_name(name) and bare_name(name) in names)

    def misfit(self, other: Runtime) -> str | None:
        """Why that runtime cannot stand in for our own."""
        if self.own is None or other.is_same(self.own):
            return None
        if other.is_renamed:
            return "auditwheel has renamed it, so it cannot be shared"
        lead = bare_name(self.own.path)
        soname = lead if self.takes_any else self.own.library.soname or lead
        if other.find(soname) is None:
            return f"it is {other.library.soname or 'no library'}, and {soname} is needed"
        for name, versions in self.linked.items():
            library = other.find(name)
            if library is None and not self.may_mix_with(other):
                return f"it lacks {name}, and ours is of another release"
            if library and library.versions and not versions <= library.versions:
                return f"its {name} lacks the symbol version {', '.join(sorted(versions - library.versions))}"
        return None

    def may_mix_with(self, other: Runtime) -> bool:
        ours, theirs = self.own and self.own.release, other.release
        return bool(ours and theirs and ours[:2] == theirs[:2])

    def choose(
        self, loaded: Sequence[Runtime], forced: Runtime | None, installed: Sequence[Runtime]
    ) -> Runtime | None:
        """One that is loaded, else the user's choice, else one that will be loaded anyway, else our own."""
        for other in loaded:
            if reason := self.misfit(other):
                raise ConflictError(conflict(other, self.own, reason))
        if loaded:
            return loaded[0]
        if forced and (reason := self.misfit(forced)):
            raise ConflictError(
                f"$ROCMBUNDLE_ROOT names {forced},\nwhich cannot stand in for {self.own}: {reason}.\n"
                "Point it at a ROCm of the wheel's release, or unset it."
            )
        return forced or next(filter(self._prefers, installed), self.own)

    def _prefers(self, other: Runtime) -> bool:
        """HSA has one SONAME in all releases, and another release's would keep out every HIP of ours."""
        is_hsa = self.own is not None and bare_name(self.own.path) == HSA
        return other.may_be_preferred and not self.misfit(other) and (self.may_mix_with(other) or not is_hsa)


def conflict(first: Runtime, second: Runtime | None, reason: str) -> str:
    return (
        "a process can have only one ROCm runtime, and these two differ:\n"
        f"  loaded: {first}\n  needed: {second}\n  ({reason})\n"
        "Install builds of both packages for one ROCm release, or use them in separate processes. "
        "`rocmbundle doctor` shows all runtimes."
    )

"""The search for a root that fits."""

from __future__ import annotations

import os

from .errors import RootNotFoundError
from .places import FORCED_ROOT, places
from .release import Release
from .root import Root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_ABSENT = ("not installed", "not found", "does not exist", "holds no ROCm")


class Search:
    """One walk through the places. It ends at the first root that fits, and keeps why the others lost.

    `objection` gives a further reason to pass over a root, or None. `first` is tried before the usual places.
    """

    def __init__(
        self,
        *,
        anchor: str | os.PathLike[str] | None = None,
        release: Release | None = None,
        need: Iterable[str] = (),
        objection: Callable[[Root], str | None] = lambda _: None,
        first: Root | None = None,
    ) -> None:
        self.release = release
        self.need = (need,) if isinstance(need, str) else tuple(need)
        self.root: Root | None = None
        self.verdicts: list[tuple[str, str]] = []
        for place in places(anchor, first.folder if first else None):
            reason = place.refusal
            if reason is None:
                root = Root(place.folder)
                reason = self._misfit(root) or objection(root)
                if reason is None:
                    self.root = root
                    self.verdicts.append(
                        (place.label, f"chosen (ROCm {root.release or 'of unknown release'})")
                    )
                    return
            self.verdicts.append((place.label, reason))

    def explain(self, *, briefly: bool = False) -> str:
        """One indented line for each place that was looked at; `briefly`, not for those that are empty."""
        shown = (each for each in self.verdicts if not (briefly and _is_simply_empty(*each)))
        return "\n".join(f"  {label}: {verdict}" for label, verdict in shown)

    def result(self) -> Root:
        """The root that won, or RootNotFoundError."""
        if self.root is not None:
            return self.root
        wanted = f"ROCm {self.release}" if self.release else "ROCm"
        if self.need:
            wanted += f" with {', '.join(self.need)}"
        if os.environ.get(FORCED_ROOT):
            remedy = f"Correct ${FORCED_ROOT}, or unset it to search the usual places."
        else:
            option = f" --rocm {self.release}" if self.release else ""
            lacks_files = any(verdict.startswith("lacks ") for _, verdict in self.verdicts)
            holder = " with the --component that holds that" if lacks_files else ""
            remedy = f"Run `rocmbundle fetch{option}`{holder}, or point $ROCM_PATH at a ROCm install."
        raise RootNotFoundError(f"found no {wanted}:\n{self.explain()}\n{remedy}")

    def _misfit(self, root: Root) -> str | None:
        if not os.path.isdir(root.folder):
            return "is not a folder" if os.path.exists(root.folder) else "does not exist"
        if not os.access(root.folder, os.X_OK):
            return "cannot be entered (permission denied)"
        if not root.holds_rocm():
            return "holds no ROCm"
        if self.release and not self.release.accepts(root.release):
            return f"holds ROCm {root.release or 'of unknown release'}, not {self.release}"
        missing = [name for name in self.need if root.find(name) is None]
        return f"lacks {', '.join(missing)}" if missing else None


def _is_simply_empty(label: str, verdict: str) -> bool:
    """A variable that leads nowhere is worth a word."""
    return verdict == "not set" if label.startswith("$") else verdict in _ABSENT


def resolve(
    *, anchor: str | os.PathLike[str] | None = None, rocm: str | None = None, need: Iterable[str] = ()
) -> Root:
    """Return the first root that has the release `rocm` and every file in `need`. Never downloads.

    The order:
      1. third_party/rocm, beside `anchor` (a module's __file__) or else in the project folder
      2. $ROCM_PATH
      3. /opt/rocm
      4. $ROCM_HOME, $HIP_PATH, /opt/rocm-X.Y.Z, /opt/rocm/core-X.Y, the wheels of `pack`, AMD's SDK wheel,
         $CONDA_PREFIX, /usr, and the prefix of the hipcc on $PATH
    $ROCMBUNDLE_ROOT replaces the whole list. A miss raises RootNotFoundError, which says why each place lost.
    """
    return Search(anchor=anchor, release=None if rocm is None else Release.parse(rocm), need=need).result()

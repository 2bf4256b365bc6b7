"""ROCm release numbers."""

from __future__ import annotations

from .errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    _Numbers = tuple[int, ...]
else:
    _Numbers = tuple


class Release(_Numbers):
    """X.Y or X.Y.Z, compared as integers: 7.14 comes after 7.2."""

    __slots__ = ()

    @classmethod
    def parse(cls, text: str) -> Release:
        """Read a release as a user writes it, or raise UsageError."""
        if not isinstance(text, (str, Release)):  # the number 7.10 would turn into 7.1
            raise UsageError(f"a ROCm release is text, such as '6.2', and not {text!r}")
        bare = str(text).strip().lower()
        for prefix in ("rocm", "-", "v"):
            bare = bare[len(prefix) :] if bare.startswith(prefix) else bare
        release = cls.leading(bare)
        if release is None or str(release) != bare:
            raise UsageError(f"{text!r} is not a ROCm release: write X.Y or X.Y.Z, such as 6.2 or 6.2.4")
        return release

    @classmethod
    def leading(cls, text: str) -> Release | None:
        """The release that starts a longer version, such as 6.2.0-66 or 7.0.1.2."""
        numbers = []
        for part in text.strip().partition("-")[0].split(".")[:3]:
            if not (part.isascii() and part.isdigit() and len(part) < 10):
                break
            numbers.append(int(part))
        return cls(numbers) if len(numbers) >= 2 else None

    @classmethod
    def of_hip(cls, file_name: str) -> Release | None:
        """What the full name of libamdhip64 tells."""
        release = cls.leading(file_name.rpartition(".so.")[2])
        if release is None:
            return None
        # AMD's own builds end in the release's code (6.2.60204); other builds in HIP's patch level.
        coded = len(release) == 3 and release[2] // 100 == release[0] * 100 + release[1]
        return cls((*release[:2], release[2] % 100) if coded else release[:2])

    def accepts(self, other: Release | None) -> bool:
        """6.2 accepts every 6.2.x, and 6.2.4 only itself."""
        return other is not None and other[: len(self)] == self

    def exact(self) -> Release:
        """The release that a download gives: 6.2 is 6.2.0, as on AMD's server."""
        return Release((*self, 0)[:3])

    def short(self) -> Release:
        """The release as AMD names its folder: 6.2.0 is 6.2."""
        return Release(self[:2]) if self[2:] == (0,) else self

    def __str__(self) -> str:
        return ".".join(map(str, self))

    def __repr__(self) -> str:
        return f"Release({str(self)!r})"

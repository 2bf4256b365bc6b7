"""The file name of a wheel."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

# A build tag starts with a digit and a Python tag never does, so a last part that is left over is the label
# of a variant (PEP 825).
_PARTS = re.compile(r"([^-]+-[^-]+(?:-\d[^-]*)?-[^-\d][^-]*-[^-]+)-([^-]+)(-[0-9a-z._]+)?\.whl")


@dataclass(frozen=True)
class WheelName:
    project: str  # normalized
    version: str
    tags: frozenset[Tag]
    stem: str  # all before the platforms
    label: str  # with its dash, or empty

    @classmethod
    def parse(cls, name: str) -> WheelName:
        """Raises ValueError."""
        match = _PARTS.fullmatch(name)
        if match is None:
            raise ValueError(name)
        project, version, _, tags = parse_wheel_filename(f"{match[1]}-{match[2]}.whl")
        return cls(project, str(version), tags, match[1], match[3] or "")

    @property
    def distribution(self) -> str:
        """The project, as the file name spells it."""
        return self.stem.partition("-")[0]

    def with_platforms(self, platforms: Iterable[str]) -> str:
        return f"{self.stem}-{'.'.join(sorted(platforms))}{self.label}.whl"

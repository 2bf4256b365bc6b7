"""What a vendored wheel holds, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rocmbundle.model.progress import format_size

UNCHANGED = "unchanged"
_LARGEST_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Row:
    path: str
    size: int
    packed_size: int
    source: str
    reason: str


@dataclass(frozen=True)
class Report:
    """Sizes are in bytes, and exact."""

    wheel: Path
    size: int
    files: tuple[Row, ...]
    removed: tuple[Row, ...]

    def table(self) -> str:
        """Each file that is added, changed or removed. The others share one row."""
        same = [row for row in self.files if row.reason == UNCHANGED]
        others = Row(
            f"{len(same):,} other files",
            sum(row.size for row in same),
            sum(row.packed_size for row in same),
            "the wheel",
            UNCHANGED,
        )
        rows = [*(row for row in self.files if row.reason != UNCHANGED), others]
        lines = [
            ("Size", "Packed", "File", "Why", "From"),
            *((format_size(r.size), format_size(r.packed_size), r.path, r.reason, r.source) for r in rows),
            *(("", "removed", row.path, row.reason, row.source) for row in self.removed),
        ]
        total = format_size(sum(row.size for row in self.files))
        return f"{_aligned(lines)}\n\n{self.wheel}: {format_size(self.size)}, {total} when installed"

    def largest(self) -> str:
        """What takes the room. Small files count together with those that are there for the same reason."""
        sizes: Counter[tuple[str, str]] = Counter()
        for row in self.files:
            sizes[row.path if row.packed_size * 100 > self.size else "small files", row.reason] += (
                row.packed_size
            )
        return _aligned(
            (f"  {format_size(size)}", f"{size / self.size:.0%}", *what)
            for rank, (what, size) in enumerate(sizes.most_common(_LARGEST_SHOWN))
            if size * 200 > self.size or not rank
        )


def _aligned(rows: Iterable[tuple[str, ...]]) -> str:
    """Two columns of figures, then text."""
    cells = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if number < 2 else cell.ljust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )

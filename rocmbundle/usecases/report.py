"""What a vendored wheel holds, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rocmbundle.model.progress import format_size
from rocmbundle.usecases.wheel_plan import WheelPlan
from rocmbundle.wheel.reader import Wheel
from rocmbundle.wheel.scan import Scanned
from rocmbundle.wheel.zipwriter import ZipWriter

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

    @classmethod
    def of(
        cls, output: Path, archive: ZipWriter, wheel: Wheel, members: Mapping[str, Scanned], plan: WheelPlan
    ) -> Report:
        def story(name: str) -> tuple[str, str]:
            file = plan.files.get(name)
            if file is None:
                return "the wheel", UNCHANGED if name in members else "the hashes"
            if file.found is None:
                return "the wheel" if name in wheel.members or file.elf else "rocmbundle", file.reason
            package = file.package or file.purl
            source = f"{package.name} {package.version}" if package and package.version else str(file.found)
            return source, file.reason

        rows = (Row(each.name, each.size, each.packed_size, *story(each.name)) for each in archive.entries)
        removed = (
            Row(name, members[name].digest.size, 0, "the wheel", why) for name, why in plan.removed.items()
        )
        return cls(output, archive.size, tuple(rows), tuple(removed))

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

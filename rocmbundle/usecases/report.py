"""What a vendored wheel holds, and why."""

from __future__ import annotations

import posixpath
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rocmbundle.model.errors import printable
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

    def table(self, width: int | None = None) -> str:
        """Each file that is added, changed or removed. The others share one row.

        If that is wider than `width`, the files go under headings that tell their folder, source and reason.
        """
        rows = [row for row in self.files if row.reason != UNCHANGED]
        if same := [row for row in self.files if row.reason == UNCHANGED]:
            sizes = sum(row.size for row in same), sum(row.packed_size for row in same)
            rows.append(
                Row(f"{len(same):,} other file{'s' * (len(same) > 1)}", *sizes, "the wheel", UNCHANGED)
            )
        lines = [
            *((format_size(r.size), format_size(r.packed_size), r.path, r.reason, r.source) for r in rows),
            *(("", "removed", row.path, row.reason, row.source) for row in self.removed),
        ]
        text = _aligned([("Size", "Packed", "File", "Why", "From"), *lines])
        if width and max(map(len, text.splitlines())) > width:
            text = _under_headings(lines, width)
        total = format_size(sum(row.size for row in self.files))
        return f"{text}\n\n{self.wheel}:\n{format_size(self.size)}, and {total} when installed"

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


def _under_headings(lines: Iterable[tuple[str, ...]], width: int) -> str:
    groups = defaultdict(list)
    for size, packed, *texts in lines:
        path, reason, source = map(printable, texts)
        folder, name = posixpath.split(path)
        heading = f"{folder}{'/: ' * bool(folder)}{reason}, from {source}"
        groups[heading].append(f"{size:>10}{packed:>10}  {name}")
    result = [f"{'Size':>10}{'Packed':>10}  File"]
    for heading, rows in groups.items():
        result += [*textwrap.wrap(heading, width, break_long_words=False, break_on_hyphens=False), *rows]
    return "\n".join(result)


def _aligned(rows: Iterable[tuple[str, ...]]) -> str:
    """Two columns of figures, then text."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if number < 2 else cell.ljust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )

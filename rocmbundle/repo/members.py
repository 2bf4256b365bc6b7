"""What a package holds, whatever its format."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rocmbundle.repo.streams import FormatError

LARGEST_PACKAGE = 64 << 30  # packed, and unpacked
MOST_MEMBERS = 250_000
LONGEST_PATH = 4096
LARGEST_NAMES = 32 << 20  # all together


@dataclass(frozen=True)
class File:
    """A regular file under one or more names. Its data can be read only until the next member is taken."""

    names: tuple[str, ...]
    size: int
    executable: bool
    data: Iterator[memoryview]


@dataclass(frozen=True)
class Link:
    name: str
    target: str


@dataclass(frozen=True)
class HardLink:
    """One more name for a file that came earlier."""

    name: str
    target: str


Entry = File | Link | HardLink


class Budget:
    """Raises FormatError once more than `limit` has been spent."""

    def __init__(self, limit: int, complaint: str) -> None:
        self._left, self._complaint = limit, complaint

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise FormatError(self._complaint)


def budget_for_names() -> Budget:
    return Budget(LARGEST_NAMES, f"the names of its members take more than {LARGEST_NAMES >> 20} MiB")


def member_name(path: str) -> str:
    """The path from the package's top. Raises FormatError for one that would leave it."""
    if len(path) > LONGEST_PATH:
        raise FormatError(f"a member has a name of {len(path)} bytes")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or "\0" in path:
        raise FormatError(f"its member {path!r} would leave the destination")
    return "/".join(parts)


def check_count(count: int) -> None:
    if count > MOST_MEMBERS:
        raise FormatError(f"it has more than {MOST_MEMBERS:,} members")

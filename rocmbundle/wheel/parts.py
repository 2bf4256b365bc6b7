"""Spreading compressed files over wheels of a limited size, and the metadata of those wheels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rocmbundle.model.errors import WheelError, listing
from rocmbundle.model.progress import format_size
from rocmbundle.wheel.shared import CORE, GENERATOR, package_of
from rocmbundle.wheel.zipwriter import Entry

_HEADERS_AND_HASH = 200  # of a member, with Zip64 fields and its row in RECORD
_METADATA_ROOM = 16 << 10


@dataclass
class Part:
    project: str
    group: str
    room: int  # bytes that are still free
    entries: list[Entry] = field(default_factory=list)


def cost(entry: Entry) -> int:
    """No less than it adds to a wheel. Its name is in two headers and in RECORD."""
    return entry.packed_size + 3 * len(entry.name.encode()) + _HEADERS_AND_HASH


def spread(
    project: str, own: Sequence[Entry], groups: Mapping[str, Sequence[Entry]], limit: int, taken: int
) -> list[Part]:
    """The main wheel comes first, and has `own`. `taken` bytes of each wheel are spoken for."""
    room = limit - taken - _METADATA_ROOM
    entries = (entry for group in groups.values() for entry in group)
    too_large = {entry.name: cost(entry) for entry in entries if cost(entry) > room}
    if (own_cost := sum(map(cost, own))) > room:
        too_large[f"the lists of files and the Python code of {project}"] = own_cost
    if too_large:
        lines = [f"{name}: {format_size(size)} compressed" for name, size in too_large.items()]
        raise WheelError(
            f"no wheel of {format_size(limit)} can hold these files:\n{listing(lines)}\n"
            f"Pass --max-size {max(too_large.values()) + limit - room}, if your index allows it, or leave "
            "out their components."
        )
    parts = [Part(project, CORE, room - own_cost, list(own))]
    for group in sorted(groups):
        held = parts[:1] if group == CORE else []
        for entry in sorted(groups[group], key=cost, reverse=True):
            part = next((each for each in held if each.room >= cost(entry)), None)
            if part is None:
                words = [project, group, f"part{len(held) + 1}" if held else ""]
                held.append(part := Part("-".join(filter(None, words)), group, room))
                parts.append(part)
            part.entries.append(entry)
            part.room -= cost(entry)
    return parts


def metadata(part: Part, parts: Sequence[Part], version: str, extras: Mapping[str, Sequence[str]]) -> bytes:
    main = parts[0]
    summary = f"ROCm {version} as wheels" if part is main else f"A part of {main.project}"
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {part.project}",
        f"Version: {version}",
        f"Summary: {summary}",
        "Requires-Python: >=3.8",
        "Description-Content-Type: text/markdown",
    ]
    if part is main:
        lines += (f"Requires-Dist: {each.project}=={version}" for each in parts[1:] if each.group == CORE)
        for extra, groups in extras.items():
            lines.append(f"Provides-Extra: {extra}")
            lines += (
                f'Requires-Dist: {each.project}=={version}; extra == "{extra}"'
                for each in parts
                if each.group in groups
            )
    description = (
        f"{summary}. The files are AMD's and others', packed by rocmbundle, and keep their own licences.\n"
        f"They are installed into `{package_of(main.project)}`, so that other wheels can share them."
    )
    return _text([*lines, "", description])


def wheel_file(platforms: Iterable[str], maker: str) -> bytes:
    tags = (f"Tag: py3-none-{platform}" for platform in sorted(platforms))
    return _text(["Wheel-Version: 1.0", f"Generator: {GENERATOR} {maker}", "Root-Is-Purelib: false", *tags])


def _text(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()

"""Symbolic links of a package, followed on paper: none is ever made on disk, so none can lead outside."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import TypeVar

_MOST_HOPS = 40  # as in Linux

T = TypeVar("T")


def with_aliases(
    files: Mapping[str, T], links: Mapping[str, str], is_wanted: Callable[[str], bool]
) -> dict[str, T]:
    """The files, also under each wanted name that a link to one, or to its folder, gives it."""
    names = sorted(files)
    aliases = {}
    for link in links:
        target = _resolve(link, links)
        if target is None:
            continue
        if target in files:
            aliases[link] = files[target]
        else:
            # "0" is the character after "/", so this range is what lies below the folder.
            for name in names[bisect_left(names, f"{target}/") : bisect_left(names, f"{target}0")]:
                aliases[link + name[len(target) :]] = files[name]
    return {**{name: file for name, file in aliases.items() if is_wanted(name)}, **files}


def _resolve(path: str, links: Mapping[str, str]) -> str | None:
    """The path with no link in it, taking the package's top for /. None for a loop."""
    done: list[str] = []
    pending = path.split("/")[::-1]
    hops = 0
    while pending:
        part = pending.pop()
        if part == "..":
            done = done[:-1]
        elif part not in ("", "."):
            target = links.get("/".join([*done, part]))
            if target is None:
                done.append(part)
                continue
            hops += 1
            if hops > _MOST_HOPS:
                return None
            if target.startswith("/"):
                done = []
            pending += target.split("/")[::-1]
    return "/".join(done)

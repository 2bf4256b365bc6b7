"""Symbolic links of a package, followed on paper: none is ever made on disk, so none can lead outside."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping

from rocmbundle.repo.members import LARGEST_NAMES, LONGEST_PATH, Budget
from rocmbundle.repo.streams import FormatError

_MOST_HOPS = 40  # as in Linux
_MOST_WORK = 4 * LARGEST_NAMES  # in characters of the paths that are put together
_LEAST_WORK = 100  # for one path


def wanted_aliases(
    files: Collection[str], links: Mapping[str, str], is_wanted: Callable[[str], bool], tops: Collection[str]
) -> dict[str, str]:
    """The file behind each wanted name that a link to it, or to its folder, gives it.

    Raises FormatError for a wanted link that leads out of the top folders. One that dangles is left out.
    """
    work = Budget(_MOST_WORK, "its links give its files too many names")
    targets = {link: target for link in links if (target := _resolve(link, links, work)) is not None}
    for link, target in targets.items():
        if is_wanted(link) and target.partition("/")[0] not in tops:
            raise FormatError(f"its link {link} -> {links[link]!r} would leave the destination")
    to_files = {link: target for link, target in targets.items() if target in files}
    aliases = {link: target for link, target in to_files.items() if is_wanted(link)}
    names = sorted([*files, *to_files])
    for link, target in targets.items():
        # "0" is the character after "/", so this range is what lies below a folder.
        below = names[bisect_left(names, f"{target}/") : bisect_left(names, f"{target}0")]
        work.spend(sum(map(len, below)) + len(below) * (len(link) + _LEAST_WORK))
        for name in below:
            if is_wanted(alias := link + name[len(target) :]):
                aliases[alias] = to_files.get(name, name)
    return aliases


def _resolve(path: str, links: Mapping[str, str], work: Budget) -> str | None:
    """The path with no link in it, taking the package's top for /. It is .. above that, None in a loop."""
    done: list[str] = []
    pending = path.split("/")[::-1]
    hops = 0
    while pending:
        part = pending.pop()
        if part == "..":
            if not done:
                return part
            done.pop()
        elif part not in ("", "."):
            here = "/".join([*done, part])
            target = links.get(here)
            work.spend(len(here) + len(target or ""))
            if target is None:
                done.append(part)
                continue
            hops += 1
            if hops > _MOST_HOPS or len(target) > LONGEST_PATH:
                return None
            if target.startswith("/"):
                done = []
            pending += target.split("/")[::-1]
    return "/".join(done)

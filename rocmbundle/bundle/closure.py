"""Following DT_NEEDED to the end."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rocmbundle.elf.reader import Elf, read_elf
from rocmbundle.model.content import sha256_of
from rocmbundle.model.errors import MissingLibraryError
from rocmbundle.model.package import Found
from rocmbundle.runtime.errors import ElfError

_PRIVATE_MARK = re.compile(r"-[0-9a-f]{8}(?=\.|$)")


@dataclass(frozen=True)
class Binary:
    """An ELF file, and the place that it will have."""

    path: str
    label: str  # the name that the user knows it by
    found: Found
    elf: Elf
    origin: Path | None = None  # what $ORIGIN means where it lies now
    needer: Binary | None = field(default=None, repr=False)  # the first that asked for it

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def reason(self) -> str:
        return f"needed by {self.needer.label}" if self.needer else ""

    def needs(self) -> list[Need]:
        return [Need(name, self) for name in self.elf.needed]


@dataclass(frozen=True)
class Need:
    name: str
    needer: Binary

    @property
    def versions(self) -> frozenset[str]:
        return self.needer.elf.needed_versions.get(self.name, frozenset())


# For each needed name: the library, or the reason why there is none. Names come a round at a time, so that a
# finder which downloads can do so in parallel.
Locate = Callable[[list[Need]], Mapping[str, Binary | str]]


def follow_needs(
    starts: Iterable[Binary], locate: Locate, is_settled: Callable[[Need], bool], remedy: str
) -> dict[str, Binary]:
    """The library behind each name that the starts need, however indirectly, except for settled needs.

    Raises one MissingLibraryError that names every library that is missing or too old, and who needs it.
    """
    answers: dict[str, Binary | str] = {}
    faults: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    pending = {binary.path: binary for binary in starts}
    seen = set(pending)
    while pending:
        needs = [need for binary in pending.values() for need in binary.needs() if not is_settled(need)]
        unanswered = {need.name: need for need in reversed(needs) if need.name not in answers}
        answers.update(locate(list(unanswered.values())) if unanswered else {})
        pending = {}
        for need in needs:
            answer = answers[need.name]
            if isinstance(answer, str):
                faults[need.name, answer].add(need.needer.label)
                continue
            if lacking := answer.elf.lacking_versions(need.versions):
                reason = f"the one that was found lacks the symbol version {', '.join(lacking)}"
                faults[need.name, reason].add(need.needer.label)
            if answer.path not in seen:
                seen.add(answer.path)
                pending[answer.path] = answer
    if faults:
        lines = (
            f"  {name}, needed by {', '.join(sorted(who))}: {why}"
            for (name, why), who in sorted(faults.items())
        )
        raise MissingLibraryError("\n".join(["nothing provides these libraries:", *lines, remedy]))
    return {name: answer for name, answer in answers.items() if isinstance(answer, Binary)}


def read_binary(source: Path, label: str) -> Elf:
    elf = read_elf(source, label)
    if elf is None:
        raise ElfError(f"{label} is not a dynamically linked x86-64 ELF file. Install or download it again.")
    return elf


def private_library(need: Need, found: Found, folder: str) -> Binary:
    """A library under a name of its own, so that it captures nothing that Mesa or another wheel loads."""
    name = posixpath.basename(need.name)
    if not _PRIVATE_MARK.search(name):
        name = private_name(name, sha256_of(found.source).hex())
    elf = read_binary(
        found.source, f"{need.name} of {found.package.name}" if found.package else str(found.source)
    )
    return Binary(f"{folder}/{name}", need.name, found, elf, found.source.parent, need.needer)


def private_name(name: str, sha256: str) -> str:
    stem, dot_so, version = name.partition(".so")
    return f"{stem}-{sha256[:8]}{dot_so}{version}"


def public_name(name: str) -> str:
    """A library's name without the hash that we or auditwheel put into it."""
    return _PRIVATE_MARK.sub("", name)

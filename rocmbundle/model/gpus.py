"""GPUs: as users name them, and as the names of files and packages do."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from rocmbundle.model.errors import unknown_name
from rocmbundle.model.manifests import MANIFESTS
from rocmbundle.model.toml import read_toml
from rocmbundle.runtime.errors import UsageError

# Targets from gfx10 on have four places and the others three. MIOpen puts a count of compute units right
# after them, as in gfx90878. An x stands for any digit, and a shorter number for a whole generation.
_IN_NAME = re.compile(r"gfx(?:\d+(?:-\d)?-generic|1\d[\dx][\da-fx]|[6-9][\dx][\da-fx]|1\d|[6-9])")
_TYPED = re.compile(rf"({_IN_NAME.pattern})(?:-(?:all|dcgpu|dgpu|igpu))?(?:[:-](?:xnack|sramecc)[+-])*")
_FILLER = re.compile(r"\b(?:amd|radeon|instinct|pro)\b")
_LONGEST_NAME = 4  # words


@dataclass(frozen=True)
class Gpus:
    """Each of `groups` is what one name stands for. With no groups at all, it is every GPU."""

    groups: tuple[frozenset[str], ...] | None = None
    are_named: bool = False  # by the user, and not found in a wheel or a lock

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Gpus:
        """Raises UsageError."""
        names = [name for text in texts for part in re.split("[,;]", text) for name in _names_in(part)]
        if "all" in names or "none" in names:
            if len(set(names)) > 1:
                raise UsageError("`all` and `none` stand alone. Pass one of them, or a list of GPUs")
            return cls(None if "all" in names else ())
        if not names:
            raise UsageError("expected a GPU, such as gfx942 or MI300X")
        return cls(tuple(map(targets_of, dict.fromkeys(names))), are_named=True)

    @classmethod
    def of_targets(cls, targets: Iterable[str] | None) -> Gpus:
        return cls(None if targets is None else tuple(map(targets_of, sorted(targets))))

    @property
    def targets(self) -> tuple[str, ...] | None:
        return None if self.groups is None else tuple(sorted(frozenset().union(*self.groups)))

    def need(self, path: str) -> bool:
        """False only for a file or package that is for other GPUs alone."""
        if self.groups is None or not names_in_path(path):
            return True
        return any(is_for(path, group) for group in self.groups)


def names_in_path(path: str) -> tuple[str, ...]:
    """The GPUs and families that it names."""
    return tuple(sorted(set(_IN_NAME.findall(path.lower()))))


def is_for(path: str, targets: Collection[str]) -> bool:
    """Whether a path names one of these GPUs, or their family."""
    return any(_serves(name, target) for name in names_in_path(path) for target in targets)


def covers(held: Collection[str] | None, asked: Collection[str] | None) -> bool:
    """None is every GPU."""
    return held is None or (asked is not None and set(asked) <= set(held))


def describe(targets: Collection[str] | None) -> str:
    return "all" if targets is None else ",".join(targets) or "none"


def targets_of(name: str) -> frozenset[str]:
    """The GPUs that a target, a pattern or a generic target stands for."""
    return frozenset([target for target in _manifest().targets if _serves(name, target)] or [name])


def products() -> dict[str, list[str]]:
    """Each known target, with its other names."""
    return {target: list(_manifest().names.get(target, ())) for target in _manifest().targets}


@dataclass(frozen=True)
class _Manifest:
    targets: list[str]
    generic: Mapping[str, list[str]]
    names: Mapping[str, list[str]]


@cache
def _manifest() -> _Manifest:
    return _Manifest(**read_toml(MANIFESTS / "gpus.toml"))


@cache
def _serves(name: str, target: str) -> bool:
    if name.endswith("-generic"):
        generation = name.partition("-")[0]
        return any(_serves(each, target) for each in _manifest().generic.get(name, [generation]))
    places = name[3:].ljust(4 if name[3] == "1" else 3, "x")
    return re.fullmatch(places.replace("x", "."), target[3:]) is not None


def _names_in(text: str) -> list[str]:
    """As gfx names. Blanks part the GPUs, and also the words of one product, so the longest match counts."""
    known = {_squeezed(name): gfx for gfx, names in _manifest().names.items() for name in names}
    known |= {"all": "all", "none": "none"}
    words, names = [word for word in text.lower().split() if _squeezed(word)], []
    while words:
        lengths = range(min(len(words), _LONGEST_NAME), 0, -1)
        if length := next((each for each in lengths if _squeezed(" ".join(words[:each])) in known), 0):
            names.append(known[_squeezed(" ".join(words[:length]))])
        elif typed := _TYPED.fullmatch(words[0]):
            names.append(typed[1])
        else:
            spelled = [*_manifest().targets, *(name for each in _manifest().names.values() for name in each)]
            guess = str(unknown_name("GPU", " ".join(words), [name.lower() for name in spelled]))
            raise UsageError(f"{guess.partition(' Choose from')[0]} `rocmbundle list` shows the names.")
        del words[: length or 1]
    return names


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_-]", "", _FILLER.sub("", name.lower()))

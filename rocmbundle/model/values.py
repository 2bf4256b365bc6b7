"""Reading the value of each option, as a flag, a variable or TOML gives it. A bad one raises UsageError."""

from __future__ import annotations

import keyword
import os
import re
import sys
from collections.abc import Callable, Collection
from typing import Any

from rocmbundle.model.errors import unknown_name
from rocmbundle.model.gpus import Gpus
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.sources import known_distros
from rocmbundle.model.tarball import Tarball
from rocmbundle.runtime import Release
from rocmbundle.runtime.errors import UsageError

_SWITCH_WORDS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) *(?:([kmg])(i?))?b?", re.IGNORECASE | re.ASCII)


def _text(value: object) -> str:
    if not isinstance(value, (str, os.PathLike, Release)):
        # Taking the number 7.10 for the text "7.1" would fetch another release.
        raise UsageError(f"expected text in quotes, not a value of type {type(value).__name__}")
    text = str(value).strip()
    if not text:
        raise UsageError("expected a value, but it is empty")
    return text


def _items(value: object) -> list[object]:
    return list(value) if isinstance(value, (list, tuple, set, frozenset)) else [value]


def _words(value: object) -> tuple[str, ...]:
    return tuple(
        word for item in _items(value) for word in _text(item).replace(",", " ").replace(";", " ").split()
    )


def _components(value: object) -> tuple[str, ...]:
    names = [word.lower().replace("_", "-") for word in _words(value)]
    return tuple(component.name for component in catalogue().expand(names) if component.name in names)


def _tarballs(value: object) -> tuple[Tarball, ...]:
    """A path may have blanks and commas, so only those after a checksum part two."""
    texts = (
        text for item in _items(value) for text in re.split(r"(?<==[0-9a-fA-F]{64})[\s,;]+", _text(item))
    )
    by_checksum: dict[str, Tarball] = {}
    for each in map(Tarball.parse, filter(None, texts)):
        if (first := by_checksum.setdefault(each.package.checksum, each)).package != each.package:
            raise UsageError(f"{first.package.path} and {each.package.path} cannot have the same checksum")
    return tuple(by_checksum.values())


def _key_files(value: object) -> tuple[str, ...]:
    if "://" in str(value):
        raise UsageError("expected a file, not a URL. Download the key and check its fingerprint first")
    return _paths(value)


def _paths(value: object) -> tuple[str, ...]:
    """One text may name several, with colons between, as in $PATH."""
    parts = (
        part
        for item in map(_text, _items(value))
        for part in ([item] if os.path.exists(item) else item.split(":"))
    )
    return tuple(filter(None, map(str.strip, parts)))


def _choice(kind: str, value: object, known: Collection[str]) -> str:
    name = _text(value).lower()
    if name not in known:
        raise unknown_name(kind, name, known)
    return name


def _switch(value: object) -> bool:
    return _SWITCH_WORDS[_choice("truth value", str(value), _SWITCH_WORDS)]


def _level(value: object) -> int:
    if not re.fullmatch("[0-9]", text := str(value).strip()):
        raise UsageError(f"{text!r} is not a level from 0 to 9")
    return int(text)


def _suffix(value: object) -> str:
    text = _text(value).rstrip("/")
    if not re.fullmatch(r"[\w.+/-]+", text) or {"", ".", ".."} & set(text.split("/")[1:]):
        raise UsageError(f"{text!r} cannot follow the project's name in a path, as .libs or /libs can")
    return text


def project_name(value: object) -> str:
    """Normalized. With underscores it must also be the name of a package."""
    text = _text(value)
    name = re.sub(r"[-_.]+", "-", text.lower())
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,98}[a-z0-9])?", name):
        raise UsageError(
            f"{text!r} is not a name such as acme-rocm: a letter, then letters, digits and hyphens"
        )
    if name in ("rocm", "rocm-sdk", "rocmbundle", *sys.stdlib_module_names, *keyword.kwlist):
        raise UsageError(f"the name {name} is taken. Choose one of your own, such as acme-rocm")
    return name


def _size(value: object) -> int:
    match = _SIZE.fullmatch(str(value).strip())
    if match is None:
        raise UsageError(f"{str(value)!r} is not a size such as 100MB, 1.5GB or 100MiB")
    number, unit, is_binary = match.groups(default="")
    return round(float(number) * int((1024 if is_binary else 1000) ** " kmg".index(unit.lower() or " ")))


PARSERS: dict[str, Callable[[object], Any]] = {
    "rocm": lambda value: Release.parse(_text(value)),
    "component": _components,
    "gpu": lambda value: Gpus.parse(map(_text, _items(value))),
    "aotriton": _tarballs,
    "distro": lambda value: _choice("distro", value, known_distros()),
    "mirror": _text,
    "os-libs": lambda value: _choice("source of system libraries", value, ("repo", "host")),
    "os-mirror": _text,
    "key": _key_files,
    "no-signatures": _switch,
    "locked": _switch,
    "offline": _switch,
    "package": _text,
    "shared": project_name,
    "exclude": _words,
    "inject": _switch,
    "plat": lambda value: _text(value).lower(),
    "only-plat": _switch,
    "update-tags": _switch,
    "disable-isa-ext-check": _switch,
    "strip": _switch,
    "zip-compression-level": _level,
    "lib-sdir": _suffix,
    "ldpaths": _paths,
    "max-size": _size,
    "backend": _text,
    "backend-path": _paths,
}

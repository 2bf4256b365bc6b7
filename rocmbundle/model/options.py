"""The settings of a run. An argument beats a variable, which beats [tool.rocmbundle]."""

from __future__ import annotations

import keyword
import logging
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rocmbundle.model.errors import unknown_name
from rocmbundle.model.gpus import Gpus
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.sources import known_distros
from rocmbundle.model.tarball import Tarball
from rocmbundle.model.toml import read_toml
from rocmbundle.runtime import Release
from rocmbundle.runtime.errors import UsageError
from rocmbundle.runtime.places import is_planted

log = logging.getLogger(__name__)

_SWITCH_WORDS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_PLACES = ("mirror", "os-mirror", "key", "ldpaths", "backend-path", "aotriton")
_OTHER_VARIABLES = {
    "rocm": ["ROCM_VERSION"],
    "plat": ["AUDITWHEEL_PLAT"],
    "zip-compression-level": ["AUDITWHEEL_ZIP_COMPRESSION_LEVEL"],
}
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) *(?:([kmg])(i?))?b?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Options:
    """Checked settings. None or empty means that the user left the choice to us."""

    rocm: Release | None = None
    component: tuple[str, ...] = ()
    gpu: Gpus | None = None
    aotriton: tuple[Tarball, ...] = ()
    distro: str | None = None
    mirror: str | None = field(default=None, repr=False)  # may hold a password
    os_libs: str | None = None
    os_mirror: str | None = field(default=None, repr=False)
    key: tuple[str, ...] = ()
    no_signatures: bool = False
    locked: bool = False
    offline: bool = False
    package: str | None = None
    shared: str | None = None
    exclude: tuple[str, ...] = ()
    inject: bool = True
    plat: str | None = None
    only_plat: bool = False
    update_tags: bool = True
    disable_isa_ext_check: bool = False
    strip: bool = False
    zip_compression_level: int | None = None
    lib_sdir: str = ".libs"
    ldpaths: tuple[str, ...] = ()
    max_size: int | None = None
    backend: str | None = None
    backend_path: tuple[str, ...] = ()


def gather_options(project: Path, environ: Mapping[str, str], **arguments: object) -> Options:
    """Merge the three sources. Raises UsageError, which names the source of a bad value."""
    pyproject = project / "pyproject.toml"
    table = _read_table(pyproject)
    values = {}
    for key, parse in _PARSERS.items():
        name = key.replace("-", "_")
        variables = [f"ROCMBUNDLE_{name.upper()}", *_OTHER_VARIABLES.get(key, ())]
        sources = [
            (f"--{key}: ", arguments.get(name), Path()),
            *(
                (f"${variable}: ", environ.get(variable, "").strip() or None, Path())
                for variable in variables
            ),
            (f"{pyproject}: tool.rocmbundle.{key}: ", table.get(key), project),
        ]
        for label, value, base in sources:
            if value is not None:
                try:
                    values[name] = _anchor(parse(value), base) if key in _PLACES else parse(value)
                except UsageError as error:
                    raise UsageError(f"{label}{error}") from None
                if label.startswith("$ROCM_VERSION"):  # AMD's container images set it
                    log.info("$ROCM_VERSION asks for ROCm %s.", values[name])
                break
    return Options(**values)


def _read_table(pyproject: Path) -> dict[str, object]:
    if not pyproject.is_file() or is_planted(str(pyproject)):
        return {}
    tools = read_toml(pyproject).get("tool", {})
    table = tools.get("rocmbundle", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise UsageError(f"{pyproject}: tool.rocmbundle must be a table")
    for key in table:
        if key not in _PARSERS:
            raise UsageError(f"{pyproject}: [tool.rocmbundle]: {unknown_name('key', key, _PARSERS)}")
    return table


def _anchor(place: Any, base: Path) -> Any:
    """A path in pyproject.toml is relative to that file, not to wherever the command runs."""
    if isinstance(place, tuple):
        return tuple(_anchor(each, base) for each in place)
    if isinstance(place, Tarball):
        return replace(place, folder=_anchor(place.folder, base))
    return place if "://" in place else str(base / os.path.expanduser(place))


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


_PARSERS: dict[str, Callable[[object], Any]] = {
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

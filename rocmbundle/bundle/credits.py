"""The packages and licence texts of files that are taken from this machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from rocmbundle.bundle.closure import public_name
from rocmbundle.bundle.planned_file import PlannedFile
from rocmbundle.model.manifests import catalogue, short_name
from rocmbundle.model.package import Found
from rocmbundle.model.purl import Purl
from rocmbundle.model.sources import system

LICENCE = "licence"
_BEFORE_LICENCE_NAME = re.compile(r"^.*/(?:share/doc|share/licenses|info/licenses)/")
_COMMON_LICENCE = re.compile(rb"/usr/share/common-licenses/[\w.+-]*\w")


def credit(
    files: Mapping[str, PlannedFile], libraries: Mapping[str, str], known: Mapping[str, Purl], folder: str
) -> dict[str, PlannedFile]:
    """The files with their package URLs, and the licence texts of those packages below `folder`.

    `libraries` names the foreign library that a path is or goes with. `known` spares asking about a path.
    """
    local = {path: file.found for path, file in files.items() if file.found and file.package is None}
    owners = {}
    if unknown := [source for path, source in local.items() if path not in known]:
        from rocmbundle.bundle.installed import installed_owners  # a bundle or a download never needs it

        owners = installed_owners(unknown)
    credited = dict(files)
    taken = set(map(os.path.realpath, local.values()))
    seen = set()
    for path, source in sorted(local.items()):
        owner = owners.get(source)
        unowned = (
            Purl("generic", None, short_name(public_name(libraries[path]))) if path in libraries else None
        )
        if (purl := known.get(path) or (owner.purl if owner else unowned)) is None:
            continue
        credited[path] = replace(files[path], purl=purl)
        if purl in seen:
            continue
        seen.add(purl)
        texts = list(_licences_near(source, purl.name))
        if owner:
            texts += [*map(Path, filter(catalogue().is_licence, owner.files)), *owner.licences]
            texts += _common_licences(texts)
        for text in filter(os.path.isfile, texts):
            name = _BEFORE_LICENCE_NAME.sub("", str(text)).removeprefix(f"{purl.name}/")
            if os.path.realpath(text) not in taken:
                planned = replace(PlannedFile.copy_of(Found(text), LICENCE), purl=purl)
                credited.setdefault(f"{folder}/{purl.name}/{text.name if name[0] == '/' else name}", planned)
    return credited


def _licences_near(library: Path, name: str) -> Iterator[Path]:
    """In the folders of that name, in the prefix that the library is installed in."""
    names = {each.lower() for each in (name, f"lib{name}", system().licence_packages.get(name, name))}
    for prefix in library_prefixes(library):
        for folder in sorted([*prefix.glob("share/licenses/*"), *prefix.glob("share/doc/*")]):
            if folder.name.lower() in names:
                yield from (path for path in sorted(folder.rglob("*")) if catalogue().is_licence(str(path)))


def library_prefixes(library: Path) -> list[Path]:
    """The nearest first. A library lies in lib/, or as deep as lib/x86_64-linux-gnu/."""
    return [Path("/usr") if each == Path("/") else each for each in library.resolve().parents[1:3]]


def _common_licences(texts: list[Path]) -> list[Path]:
    """Debian's copyright files refer to one shared copy of the GPL and the like."""
    contents = (text.read_bytes() for text in texts if text.name == "copyright" and text.is_file())
    return sorted({Path(name.decode()) for content in contents for name in _COMMON_LICENCE.findall(content)})

"""Making a binary find its libraries relative to itself, wherever the whole is put."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping

from rocmbundle.bundle.closure import Binary
from rocmbundle.elf.editor import Edit, apply_edit
from rocmbundle.model.content import Content
from rocmbundle.model.errors import BundleError

ORIGIN = re.compile(r"^\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")


def relocate(
    binary: Binary,
    providers: Mapping[str, str],
    *,
    also_search: Iterable[str] = (),
    soname: str | None = None,
    dropped: frozenset[str] = frozenset(),
    plain_stack: bool = False,
) -> Content:
    """Point each needed name at the path that `providers` gives for it.

    The result has a DT_RPATH, because a DT_RUNPATH would let $LD_LIBRARY_PATH bring in a second ROCm.
    """
    paths = {name: providers[name] for name in binary.elf.needed if name in providers}
    folders = dict.fromkeys([*(posixpath.dirname(path) or "." for path in paths.values()), *also_search])
    edit = Edit(
        rpath=tuple(_from_origin(folder, binary) for folder in folders),
        soname=soname,
        renamed={name: new for name, path in paths.items() if (new := posixpath.basename(path)) != name},
        dropped=dropped,
        plain_stack=plain_stack,
    )
    return apply_edit(binary.found.source, edit, binary.label)


def searched_folders(binary: Binary) -> list[str]:
    """The $ORIGIN entries of its search path, from the top of the tree that holds it. Some may lead out."""
    here = posixpath.dirname(binary.path) or "."
    relative = (entry for entry in binary.elf.search_path if ORIGIN.match(entry))
    return [posixpath.normpath(here + ORIGIN.sub("", entry)) for entry in relative]


def leads_out(folder: str) -> bool:
    return folder.split("/")[0] == ".."


def _from_origin(folder: str, binary: Binary) -> str:
    here = f"/{posixpath.dirname(binary.path)}"
    if leads_out(folder):
        way = posixpath.normpath(f"{posixpath.relpath('/', here)}/{folder}")
    else:
        way = posixpath.relpath(f"/{folder}", here)
    if ":" in way:
        raise BundleError(
            f"{binary.label} cannot search the folder {folder!r}: a colon ends an entry. Rename it."
        )
    return "$ORIGIN" if way == "." else f"$ORIGIN/{way}"

"""What reading the files of a tree can tell."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from rocmbundle.bundle.closure import Binary, public_name
from rocmbundle.bundle.description import FILE_NAME, Description
from rocmbundle.bundle.folder import IGNORE_FILE
from rocmbundle.bundle.relocation import ORIGIN, leads_out, searched_folders
from rocmbundle.checks.check import Check, or_ok, problem
from rocmbundle.checks.gpu_data import check_gpu_data
from rocmbundle.checks.tree import Tree, rocm_name
from rocmbundle.elf.check import misalignments
from rocmbundle.elf.content import open_image
from rocmbundle.model.content import Content, sha256_of
from rocmbundle.model.errors import BundleError
from rocmbundle.model.gpus import is_for
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.manylinux import ARCHITECTURE, glibc_of, policies
from rocmbundle.runtime import Root
from rocmbundle.runtime.elf import layout
from rocmbundle.wheel.reader import Wheel
from rocmbundle.wheel.tags import breaches

VENDOR = "Run `rocmbundle vendor` on the wheel."
REBUILD = (
    "Build the wheel again with no ROCm in it and run `rocmbundle vendor`; for a folder, `rocmbundle fetch`."
)


def check_files(tree: Tree) -> list[Check]:
    count = len(tree.binaries)
    return [
        *or_ok(_needs(tree), "needed names", f"all that {count} binaries link to or open is there"),
        *or_ok(_rocm(tree), "ROCm", "each library is there once, under its own name"),
        *or_ok(_search_paths(tree), "search paths", "none leads outside"),
        *or_ok(_segments(tree), "segments", "all are whole and aligned"),
        *(check for path in tree.named(FILE_NAME) for check in _bundle(tree, posixpath.dirname(path))),
    ]


def check_tags(tree: Tree, wheel: Wheel) -> Iterator[Check]:
    elves = {path: binary.elf for path, binary in tree.binaries.items()}
    claimed = {glibc_of(tag.platform): tag.platform for tag in sorted(wheel.name.tags, key=str)}
    for glibc, platform in claimed.items():
        if not platform.endswith((ARCHITECTURE, "any")):
            yield problem("tag", f"{platform} is for another processor than ROCm's, which is x86-64", REBUILD)
        elif glibc is None:
            if elves:
                yield problem("tag", f"{platform} is not a manylinux tag", VENDOR)
        else:
            policy = next((each for each in reversed(policies()) if each.glibc <= glibc), policies()[0])
            for breach in sorted(set(breaches(policy, elves))):
                yield problem("tag", f"{breach}, which {platform} does not allow", VENDOR)


def _needs(tree: Tree) -> Iterator[Check]:
    needers = defaultdict(list)
    for binary in tree.binaries.values():
        for name in tree.missing(binary):
            needers[name].append(binary.path)
    for name, paths in needers.items():
        others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        remedy = f"{VENDOR} If another package supplies it, pass --exclude."
        yield problem(
            "needed names", f"{name}, which {paths[0]} needs{others}, is not within its reach", remedy
        )
    for binary in tree.rocm():
        for pattern in catalogue().opens.get(rocm_name(binary) or "", ()):
            if not any(fnmatchcase(name, pattern) for name in _openable(tree, binary)):
                name = pattern.replace("[0-9]*", "N")
                detail = f"{binary.path} opens {name} by that name, and will not find it"
                yield problem("needed names", detail, VENDOR if _is_renamed(binary) else REBUILD)


def _openable(tree: Tree, binary: Binary) -> set[str]:
    """The files on its search path, and the SONAMEs of what it links to."""
    folders = set(tree.searched_by(binary))
    names = {name for folder, name in map(posixpath.split, tree.files) if (folder or ".") in folders}
    names = {name for name in names if ".so" in name and tree.provider(binary, name)}
    return names | {each.elf.soname or "" for each in tree.closure(binary)}


def _is_renamed(binary: Binary) -> bool:
    return any(public_name(name) != name for name in (binary.name, binary.elf.soname or ""))


def _rocm(tree: Tree) -> Iterator[Check]:
    copies = defaultdict(list)
    for binary in tree.rocm():
        copies[rocm_name(binary)].append(binary.path)
        if _is_renamed(binary):
            yield problem("ROCm", f"{binary.path} has been renamed, and ROCm goes by names", VENDOR)
    for paths in copies.values():
        if len(paths) > 1:
            yield problem("ROCm", f"{' and '.join(paths)} are copies, and would be two runtimes", REBUILD)
    if not (copies or tree.named("ld.lld") or tree.named(FILE_NAME)):
        yield problem("ROCm", "there is none", VENDOR)


def _search_paths(tree: Tree) -> Iterator[Check]:
    for path, binary in tree.binaries.items():
        if any(map(tree.is_excluded, binary.elf.needed)):
            continue
        outside = [entry or "." for entry in binary.elf.search_path if not ORIGIN.match(entry)]
        outside += filter(leads_out, searched_folders(binary))
        if outside:
            yield problem("search paths", f"{path} searches {', '.join(outside)}", VENDOR)
        if binary.elf.runpath and any(map(rocm_name, tree.providers(binary))):
            detail = f"{path} has a DT_RUNPATH, so $LD_LIBRARY_PATH can give it another ROCm"
            yield problem("search paths", detail, REBUILD)


def _segments(tree: Tree) -> Iterator[Check]:
    for damage in tree.damage:
        yield problem("segments", damage, REBUILD)
    for path, binary in tree.binaries.items():
        with open_image(Content.of_file(binary.found.source), path) as image:
            faults = list(misalignments(image)) if image else []
            stacks = image.of_type(layout.PT_GNU_STACK) if image else []
        if not binary.elf.is_program and (not stacks or stacks[0].flags & layout.PF_X):
            faults.append("it asks for an executable stack, which glibc 2.41 refuses")
        remedy = (
            REBUILD
            if rocm_name(binary)
            else "Link it again with -z noexecstack, and do not strip it after edits."
        )
        yield from (problem("segments", f"{path}: {fault}", remedy) for fault in faults)


def _bundle(tree: Tree, folder: str) -> list[Check]:
    home = tree.folder / folder
    try:
        description = Description.read(home)
    except BundleError as error:
        is_ours = (home / ".info").is_dir()
        return [problem(FILE_NAME, str(error).partition("\n")[0], REBUILD)] if is_ours else []
    changed = (
        problem(
            FILE_NAME,
            f"{posixpath.join(folder, path)} is gone or changed",
            "In a folder, delete it and run the same `rocmbundle fetch` again. Else vendor again.",
        )
        for path, digest in (description.digests.items() if description else ())
        if path != IGNORE_FILE
        and not (os.path.isfile(home / path) and sha256_of(home / path) == digest.sha256)
    )
    checks = or_ok(changed, FILE_NAME, "every file is as it says")
    packed, absent = (description.recipe.gpus or (), description.optional) if description else ((), ())
    gpus = [gpu for gpu in packed if not any(is_for(path, [gpu]) for path in absent)]
    return checks + (check_gpu_data(Root(home), gpus, remedy=REBUILD) if gpus else [])

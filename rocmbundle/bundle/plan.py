"""Deciding what a bundle holds. This reads files and writes none."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rocmbundle.bundle.closure import Binary, Need, follow_needs, private_library, public_name, read_binary
from rocmbundle.bundle.credits import LICENCE, credit
from rocmbundle.bundle.gpu_data import check_data, data_files, kpack_globs, pulled_in
from rocmbundle.bundle.planned_file import PlannedFile
from rocmbundle.bundle.relocation import relocate
from rocmbundle.bundle.supply import Supply
from rocmbundle.bundle.toolchain import plan_toolchain
from rocmbundle.model.content import Content, Digest, sha256_of
from rocmbundle.model.errors import BundleError, listing
from rocmbundle.model.gpus import Gpus
from rocmbundle.model.manifests import HEADERS, Component, catalogue, matcher, required_names, short_name
from rocmbundle.model.manylinux import stays_on_host
from rocmbundle.model.package import Found, Package
from rocmbundle.model.recipe import Recipe
from rocmbundle.runtime import Root
from rocmbundle.runtime.elf.forwarder import make_forwarder

_LIBRARY_FOLDER = "lib"
_LICENCE_FOLDER = "share/licenses"
_TOOLCHAIN = "serves builds"
_REMEDIES = {
    "repo": "Check that the mirrors are whole, or install them on this machine and pass --os-libs host.",
    "host": "Install them, add their folder to $LD_LIBRARY_PATH, or download them with --os-libs repo.",
}


@dataclass(frozen=True)
class Plan:
    """A bundle, by path from its top."""

    recipe: Recipe
    files: Mapping[str, PlannedFile]
    bare_names: Mapping[str, str]  # lib/libamdhip64.so: libamdhip64.so.6
    links: Mapping[str, str]  # the toolchain's, which only a folder has
    providers: Mapping[str, str]  # the path behind each name that the plan was asked to link
    promised: Mapping[str, Digest]  # of the files that are taken from a bundle as they are
    signatures_checked: bool

    def host_files(self) -> dict[str, str]:
        """The checksum of each source that came out of no package, by its path without a private name."""
        return {
            public_name(path): f"sha256:{sha256_of(file.content.source).hex()}"
            for path, file in self.files.items()
            if file.package is None and file.content.source
        }

    def files_for_wheel(self) -> dict[str, PlannedFile]:
        """A wheel holds no links, and a second copy of a library would be a second runtime."""
        files = dict(self.files)
        for path, target in self.bare_names.items():
            forwarder = Content.of_bytes(make_forwarder(posixpath.basename(path), target))
            files[path] = PlannedFile(forwarder, f"loads {target}", is_program=True)
        return files

    def check(self, written: Mapping[str, Digest]) -> None:
        """Writing hashes each file anyway, so this is when damage to a source bundle shows for free."""
        if changed := [path for path, digest in self.promised.items() if written[path] != digest]:
            raise damaged_bundle(changed)


def damaged_bundle(paths: Collection[str]) -> BundleError:
    return BundleError(
        f"the bundle has lost or changed these files:\n{listing(paths)}\n"
        "Delete any that changed, and run the same `rocmbundle fetch` again."
    )


def plan_bundle(
    supply: Supply, components: Sequence[Component], gpus: Gpus, linked: Collection[str] = ()
) -> Plan:
    """Plan a bundle of the components, with exactly the `linked` SONAMEs where a root has several."""
    root = supply.root
    required = [*linked, *required_names(components)]
    if lacking := [name for name in required if root.find(name) is None]:
        raise BundleError(
            f"the packages of ROCm {root.release} lack {', '.join(lacking)}.\n"
            "If a wheel links to that, pass the release it was built with as --rocm. Else check the mirror."
        )
    asked = {name: _rocm_library(supply, root.library(name)) for name in sorted(linked)}
    starts = list(asked.values())
    reasons = {binary.path: "the wheel links to it" for binary in starts}
    data: dict[str, Found] = {}
    is_asked = {**dict.fromkeys(components, True), **dict.fromkeys(pulled_in(root, components), False)}
    with_headers = any(component.name == HEADERS for component in components)
    for component in is_asked:
        own_binaries = list(_component_binaries(supply, component, set(map(short_name, linked)), gpus))
        own_data = dict(_data_files(supply, component, gpus, with_headers))
        starts, data = starts + own_binaries, data | own_data
        reason = f"component {component.name}" + ("" if is_asked[component] else ", which another links to")
        reasons |= dict.fromkeys([*own_data, *(binary.path for binary in own_binaries)], reason)
    check_data(root, is_asked, data, gpus)
    origins = {found.package for found in (*data.values(), *(binary.found for binary in starts))}
    recipe = Recipe.of(
        root.release, supply.distro, supply.system.kind, components, gpus, {*origins, *supply.packages}
    )
    placed = {**data, **{binary.path: binary.found for binary in starts}}
    toolchain = plan_toolchain(supply, components, {path: found.source for path, found in placed.items()})
    starts += toolchain.programs
    remedy = _REMEDIES[supply.system.kind]
    if recipe.aotriton:
        remedy = f"If AOTriton needs it, pass the --rocm that its tarball is built for.\n{remedy}"
    needed = follow_needs(starts, partial(_locate, supply), lambda need: stays_on_host(need.name), remedy)
    providers = {name: binary.path for name, binary in needed.items()}
    binaries = {binary.path: binary for binary in (*starts, *needed.values())}

    files = {path: _data(path, found, reasons[path]) for path, found in data.items()}
    for path in toolchain.files:
        file = PlannedFile.copy_of(supply.take(root.path / path), _TOOLCHAIN)
        files[path] = replace(file, is_program=supply.members[path].executable)
    foreign = {}
    for binary in binaries.values():
        for path, found in binary.found.companions.items():
            files[path] = _data(path, found, f"read by {binary.label}")
        reason = reasons.get(binary.path) or (binary.reason if binary.needer else _TOOLCHAIN)
        files[binary.path] = _relocated(binary, providers, reason)
        if binary.needer and not catalogue().is_rocm(binary.name):
            foreign.update(dict.fromkeys([binary.path, *binary.found.companions], binary.label))
    companions = _companions(supply, {file.package for file in files.values()})
    files = {
        path: file for path, file in companions.items() if recipe.gpus is None or gpus.need(path)
    } | files
    files = credit(files, foreign, supply.purls, _LICENCE_FOLDER)
    if root.release:
        files[".info/version"] = PlannedFile(Content.of_bytes(f"{root.release}\n".encode()), "the release")
    return Plan(
        recipe=recipe,
        files=dict(sorted(files.items())),
        bare_names=_bare_names(binaries),
        links={path: target for path, target in toolchain.links.items() if path not in files},
        providers={name: binary.path for name, binary in asked.items()},
        promised={
            path: supply.digests[path]
            for path, file in files.items()
            if path in supply.digests and not file.content.patches
        },
        signatures_checked=supply.signatures_checked,
    )


def lacking_versions(root: Root, needs: Collection[Need]) -> str | None:
    """Why the root's libraries are too old for what needs them, if they are."""
    libraries = {name: read_binary(root.library(name), name) for name in {need.name for need in needs}}
    for need in needs:
        if lacking := libraries[need.name].lacking_versions(need.versions):
            return f"its {need.name} lacks {', '.join(lacking)}, which {need.needer.label} needs"
    return None


def _component_binaries(
    supply: Supply, component: Component, taken: set[str], gpus: Gpus
) -> Iterator[Binary]:
    for name in (*component.libraries, *component.optional_libraries):
        if name not in taken and (source := supply.root.find_library(name)):
            yield _rocm_library(supply, Path(source))
    for name, path in component.tools.items():
        tool = supply.root.tool(name)
        yield Binary(path, name, supply.take(tool), read_binary(tool, str(tool)), tool.resolve().parent)
    for path, helper in data_files(supply.root, component, component.helpers):
        if gpus.need(path):
            yield Binary(
                path, helper.name, supply.take(helper), read_binary(helper, str(helper)), helper.parent
            )


def _rocm_library(supply: Supply, source: Path, needer: Binary | None = None) -> Binary:
    """ROCm opens its libraries by name, so each is one real file that is named by its SONAME."""
    elf = read_binary(source, str(source))
    name = posixpath.basename(elf.soname or source.name)
    return Binary(f"{_LIBRARY_FOLDER}/{name}", name, supply.take(source), elf, source.parent, needer)


def _locate(supply: Supply, needs: list[Need]) -> dict[str, Binary | str]:
    answers: dict[str, Binary | str] = {}
    foreign = []
    for need in needs:
        if reason := catalogue().why_not_bundled(need.name):
            answers[need.name] = reason
        elif not catalogue().is_rocm(need.name):
            foreign.append(need)
        elif source := supply.root.find_library(need.name):
            answers[need.name] = _rocm_library(supply, Path(source), need.needer)
        else:
            answers[need.name] = "not in this ROCm, and files of two roots are never mixed"
    found = supply.find_foreign(foreign)
    for need in foreign:
        library = found.get(need.name)
        answers[need.name] = (
            private_library(need, library, _LIBRARY_FOLDER) if library else supply.system.miss
        )
    return answers


def _data_files(
    supply: Supply, component: Component, gpus: Gpus, with_headers: bool
) -> Iterator[tuple[str, Found]]:
    root = supply.root
    for marker, destination in component.folders.items():
        folder = root.locate(marker).parent
        for source in filter(os.path.isfile, sorted(folder.rglob("*"))):
            yield f"{destination}/{source.relative_to(folder)}", supply.take(source)
    for pattern in component.files:
        for source in filter(os.path.isfile, sorted(root.path.glob(pattern))):
            yield str(source.relative_to(root.path)), supply.take(source)
    if component.is_math:
        yield from ((path, found) for path, found in supply.unread_data(component) if gpus.need(path))
        for path, source in data_files(root, component, [*component.data, *kpack_globs(root, component)]):
            if gpus.need(path):
                yield path, supply.take(source)
        for path, source in data_files(root, component, component.headers if with_headers else ()):
            yield path, supply.take(source)


def _companions(supply: Supply, packages: Collection[Package | None]) -> dict[str, PlannedFile]:
    is_companion = matcher(catalogue().companions)
    return {
        path: _data(path, supply.take(supply.root.path / path), "goes with its package")
        for path, package in supply.owners.items()
        if package in packages and is_companion(path)
    }


def _data(path: str, found: Found, reason: str) -> PlannedFile:
    return PlannedFile.copy_of(found, LICENCE if catalogue().is_licence(path) else reason)


def _relocated(binary: Binary, providers: Mapping[str, str], reason: str) -> PlannedFile:
    is_library = posixpath.dirname(binary.path) == _LIBRARY_FOLDER and ".so" in binary.name
    content = relocate(
        binary,
        providers,
        also_search=[_LIBRARY_FOLDER],  # for what it opens at run time, even if it links to nothing here
        soname=binary.name if is_library else None,
        plain_stack=True,  # glibc 2.41 refuses to dlopen a library that asks for an executable stack
    )
    found = binary.found
    return PlannedFile(
        content, reason, found.source, found.package, elf=binary.elf, is_program=not is_library
    )


def _bare_names(binaries: Mapping[str, Binary]) -> dict[str, str]:
    names = sorted(binary.name for binary in binaries.values() if catalogue().is_rocm(binary.name))
    bare = {f"{_LIBRARY_FOLDER}/lib{short_name(name)}.so": name for name in names}
    return {path: name for path, name in bare.items() if path not in binaries}

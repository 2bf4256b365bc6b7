"""The libraries that others pull in, and the data that they all read for each GPU."""

from __future__ import annotations

import logging
import mmap
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocmbundle.bundle.closure import read_binary
from rocmbundle.model.errors import BundleError, listing
from rocmbundle.model.gpus import Gpus, is_for
from rocmbundle.model.manifests import Component, catalogue, matcher
from rocmbundle.model.tarball import AOTRITON
from rocmbundle.runtime import Root

log = logging.getLogger(__name__)

_KPACK_READER = "rocm_kpack"
_KPACK = re.compile(rb"\.kpack/(\w+?)_?(?:@GFXARCH@\.kpack|\.kpack|\.kpm)")


@dataclass(frozen=True)
class Gap:
    """GPUs for which a component has none of some data."""

    component: str
    targets: frozenset[str]
    pattern: str
    is_required: bool

    def __str__(self) -> str:
        return f"{self.component} has no {self.pattern} for {' or '.join(sorted(self.targets))}"


def pulled_in(root: Root, components: Sequence[Component]) -> tuple[Component, ...]:
    """The other components that these link to, as far as the root has their libraries to tell.

    Packages both over- and under-state what they depend on, and it differs between releases.
    """
    reached = {each.name for each in components}
    pending = [each for each in components if each.is_math]
    while pending:
        libraries = (read_binary(Path(path), path) for path in _libraries(root, pending.pop()))
        for name in {catalogue().component_of(needed) for elf in libraries for needed in elf.needed}:
            if name and name not in reached:
                reached.add(name)
                pending.append(catalogue().components[name])
    return tuple(each for each in catalogue().expand(reached) if each not in components)


def data_files(root: Root, component: Component, globs: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """By path in a bundle. A glob's lib/ stands for the library's folder, wherever the root has that."""
    libraries = next(map(os.path.dirname, _libraries(root, component)), f"{root.folder}/lib")
    for glob in globs:
        base, place = (Path(libraries), "lib/") if glob.startswith("lib/") else (root.path, "")
        for top in sorted(base.glob(glob.removeprefix(place))):
            below = (
                f"{folder}/{name}" for folder, _, names in os.walk(top, followlinks=True) for name in names
            )
            for path in filter(os.path.isfile, [str(top), *sorted(below)]):
                yield place + path[len(str(base)) + 1 :], Path(path)


def kpack_globs(root: Root, component: Component) -> list[str]:
    """From 7.14 on a library's GPU code may lie in files of its own, which the library names."""
    stems = set()
    for path in _libraries(root, component) if root.find_library(_KPACK_READER) else ():
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            stems.update(_KPACK.findall(data))
    return [f".kpack/{stem.decode()}*" for stem in sorted(stems)]


def data_gaps(
    root: Root, component: Component, paths: Collection[str], groups: Iterable[frozenset[str]]
) -> Iterator[Gap]:
    """A family counts as served if one of its GPUs is."""
    patterns = {
        **dict.fromkeys(component.wanted_data, False),
        **dict.fromkeys([*component.required_data, *kpack_globs(root, component)], True),
    }
    for pattern, is_required in patterns.items():
        matching = list(filter(matcher([pattern]), paths))
        for group in groups:
            if not any(is_for(path, group) for path in matching):
                yield Gap(component.name, group, pattern, is_required)


def check_data(root: Root, components: Mapping[Component, bool], paths: Collection[str], gpus: Gpus) -> None:
    """`components` says which were asked for. Only a GPU that the user named can be an error."""
    errors = []
    for component, is_asked in components.items():
        if gpus.groups is None and not all(
            any(map(matcher([each]), paths)) for each in component.required_data
        ):
            log.warning(
                "%s has data for no GPU, so it can run no kernel. If you mean that, pass --gpu none.",
                component.name,
            )
        for gap in data_gaps(root, component, paths, gpus.groups or ()):
            if gap.is_required and is_asked and gpus.are_named:
                errors.append(str(gap))
            else:
                log.warning("%s, so it may %s there.", gap, "fail" if gap.is_required else "start slowly")
    if errors:
        advice = "Leave that GPU out of --gpu, or take another --rocm."
        if any(error.startswith(AOTRITON) for error in errors):
            advice += " For AOTriton, add that GPU's images to --aotriton."
        raise BundleError(f"in ROCm {root.release}:\n{listing(errors)}\n{advice}")


def _libraries(root: Root, component: Component) -> Iterator[str]:
    return filter(None, map(root.find_library, (*component.libraries, *component.optional_libraries)))

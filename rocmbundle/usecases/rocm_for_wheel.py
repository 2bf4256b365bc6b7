"""Choosing the components and the root that suit a wheel."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rocmbundle.bundle.closure import Need
from rocmbundle.bundle.description import Description
from rocmbundle.bundle.folder import damaged_files
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.linkage import Linkage
from rocmbundle.bundle.plan import Plan, damaged_bundle, lacking_versions, plan_bundle
from rocmbundle.bundle.supply import Supply, SystemLibraries
from rocmbundle.model.errors import BundleError
from rocmbundle.model.manifests import Component, catalogue, known_releases, newest_release, required_names
from rocmbundle.model.options import Options
from rocmbundle.model.progress import Progress
from rocmbundle.runtime import Release, Root
from rocmbundle.runtime.errors import UsageError
from rocmbundle.runtime.places import FORCED_ROOT
from rocmbundle.runtime.search import Search
from rocmbundle.wheel.packages import uses_triton
from rocmbundle.wheel.reader import Wheel

log = logging.getLogger(__name__)


def choose_components(wheel: Wheel, linkage: Linkage, options: Options) -> tuple[Component, ...]:
    known = catalogue()
    linked = {name for need in linkage.rocm_needs if (name := known.component_of(need.name))}
    extra = options.component or (known.default if uses_triton(wheel) or not linked else ())
    components = known.expand([*linked, *extra])
    names = [component.name for component in components]
    for library in sorted(linkage.excluded):
        if known.component_of(library) in names:
            raise UsageError(
                f"{library} is excluded, yet its component {known.component_of(library)} would be bundled. "
                "Narrow --exclude, or name the components that you want with --component."
            )
    if not extra and (left_out := ",".join(name for name in known.default if name not in names)):
        log.info("Leaving out what the wheel does not link to. To have it, pass --component %s.", left_out)
    return components


@contextmanager
def planned_bundle(
    components: Sequence[Component], needs: Collection[Need], options: Options, progress: Progress
) -> Iterator[Plan]:
    """A plan from the first root that fits, else from a download. Its sources last as long as the block."""
    linked = sorted({need.name for need in needs})
    search = Search(
        release=options.rocm,
        need=[*linked, *required_names(components)],
        objection=lambda root: _other_origin(root, options) or lacking_versions(root, needs),
    )
    with ExitStack() as stack:
        if search.root or os.environ.get(FORCED_ROOT):
            supply = stack.enter_context(_installed_supply(search.result(), options, progress))
        else:
            from rocmbundle.usecases.download import downloaded_supply  # slow to import, and often not needed

            release, why = (options.rocm, "") if options.rocm else _suitable_release(linked, needs)
            log.info(
                "No ROCm on this machine fits:\n%s\nDownloading ROCm %s%s.", search.explain(), release, why
            )
            supply = stack.enter_context(downloaded_supply(release, components, options, progress))
        plan = plan_bundle(supply, components, linked)
        if search.root is None and (reason := lacking_versions(supply.root, needs)):
            raise BundleError(
                f"ROCm {supply.root.release} is too old for the wheel: {reason}.\n"
                "Pass the release that the wheel was built with as --rocm."
            )
        yield plan


def _suitable_release(linked: Collection[str], needs: Collection[Need]) -> tuple[Release, str]:
    """A root that only lacks a component is most likely the one that the wheel was built with."""
    root = Search(need=linked, objection=lambda root: lacking_versions(root, needs)).root
    if root and root.release and root.release.exact() in known_releases():
        return root.release, f", the release in {root.folder} (pass --rocm to choose)"
    return newest_release(linked), ", the newest that suits the wheel (pass --rocm to choose)"


def _other_origin(root: Root, options: Options) -> str | None:
    if options.distro is None and options.os_libs is None:
        return None
    description = Description.read(root.path)
    if options.distro and (description is None or description.recipe.distro != options.distro):
        return f"is not a bundle of AMD's {options.distro} packages, which --distro asks for"
    if description and options.os_libs not in (None, description.recipe.os_libs):
        return f"was fetched with --os-libs {description.recipe.os_libs}"
    return None


@contextmanager
def _installed_supply(root: Root, options: Options, progress: Progress) -> Iterator[Supply]:
    log.info("Taking ROCm %s from %s.", root.release or "of unknown release", root.folder)
    if description := Description.read(root.path):
        yield _bundle_supply(root, description)
    elif options.os_libs == "repo":
        from rocmbundle.usecases.download import repo_libraries

        with repo_libraries(options, progress) as libraries:
            yield Supply(root, libraries)
    else:
        yield Supply(root, Host(os.environ).as_system())


def _bundle_supply(root: Root, description: Description) -> Supply:
    """A bundle is whole, so it has no other source of libraries."""
    if damaged := damaged_files(root.path, description):
        raise damaged_bundle(damaged)
    system = SystemLibraries(description.recipe.os_libs, lambda _: {}, f"not in {root.folder}")
    return Supply(root, system, description.recipe.distro, description.owners, description.digests)

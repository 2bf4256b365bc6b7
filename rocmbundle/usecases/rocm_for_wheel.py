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
from rocmbundle.model.lock import FILE_NAME, Lock
from rocmbundle.model.manifests import Component, catalogue, required_names
from rocmbundle.model.options import Options
from rocmbundle.model.progress import Progress
from rocmbundle.model.sources import known_releases, newest_release
from rocmbundle.runtime import Release, Root
from rocmbundle.runtime.errors import UsageError
from rocmbundle.runtime.places import FORCED_ROOT
from rocmbundle.runtime.search import Search
from rocmbundle.usecases.settings import Settings
from rocmbundle.wheel.packages import uses_triton
from rocmbundle.wheel.reader import Wheel

log = logging.getLogger(__name__)


def choose_components(wheel: Wheel, linkage: Linkage, options: Options) -> tuple[Component, ...]:
    known = catalogue()
    linked = {name for need in linkage.rocm_needs if (name := known.component_of(need.name))}
    asked = [name for name in options.component if not known.components[name].tree]
    if for_builds := sorted(set(options.component) - set(asked)):
        log.info("Leaving out what serves only builds: %s.", ", ".join(for_builds))
    extra = asked or (known.default if uses_triton(wheel) or not linked else ())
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
    components: Sequence[Component], needs: Collection[Need], settings: Settings, progress: Progress
) -> Iterator[Plan]:
    """A plan from the first root that fits, else from a download. Its sources last as long as the block."""
    linked = sorted({need.name for need in needs})
    options = settings.options
    order = settings.order(components) if settings.lock or options.locked else None
    lock = settings.lock_for(order) if order else None
    search = Search(
        release=options.rocm or (order.recipe.release if order else None),
        need=[*linked, *required_names(components)],
        objection=lambda root: _other_origin(root, options, lock) or lacking_versions(root, needs),
    )
    with ExitStack() as stack:
        if search.root or os.environ.get(FORCED_ROOT):
            supply = stack.enter_context(_installed_supply(search.result(), options, progress))
            yield plan_bundle(supply, components, linked)
            return
        from rocmbundle.usecases.download import downloaded_plan  # slow to import, and often not needed

        release, why = (None, "") if order or options.rocm else _suitable_release(linked, needs, options)
        order = order or settings.order(components, release)
        log.info(
            "No ROCm on this machine fits:\n%s\nDownloading ROCm %s%s.",
            search.explain(),
            order.recipe.release,
            why,
        )
        supply, plan = stack.enter_context(downloaded_plan(order, settings, lock, progress, linked))
        if reason := lacking_versions(supply.root, needs):
            raise BundleError(
                f"ROCm {supply.root.release} is too old for the wheel: {reason}.\n"
                "Pass the release that the wheel was built with as --rocm."
            )
        yield plan


def _suitable_release(
    linked: Collection[str], needs: Collection[Need], options: Options
) -> tuple[Release, str]:
    """A root that only lacks a component is most likely the one that the wheel was built with."""
    root = Search(need=linked, objection=lambda root: lacking_versions(root, needs)).root
    if root and root.release and root.release.exact() in known_releases():
        return root.release, f", the release in {root.folder} (pass --rocm to choose)"
    return newest_release(linked, options.distro), ", the newest that suits the wheel (pass --rocm to choose)"


def _other_origin(root: Root, options: Options, lock: Lock | None) -> str | None:
    if options.distro is None and options.os_libs is None and lock is None:
        return None
    description = Description.read(root.path)
    if lock and not (description and description.keeps_to(lock)):
        return f"is not a bundle of the packages in {FILE_NAME}"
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
        from rocmbundle.usecases.download import accessing, repo_libraries

        with accessing(options, None, progress) as access, repo_libraries(options, access) as libraries:
            yield Supply(root, libraries, signatures_checked=not options.no_signatures)
    else:
        yield Supply(root, Host(os.environ).as_system())


def _bundle_supply(root: Root, description: Description) -> Supply:
    """A bundle is whole, so it has no other source of libraries."""
    if damaged := damaged_files(root.path, description):
        raise damaged_bundle(damaged)
    system = SystemLibraries(description.recipe.os_libs, lambda _: {}, f"not in {root.folder}")
    if not description.signatures_checked:
        log.warning(
            "The packages of that bundle were not checked for signatures. `rocmbundle fetch` does so."
        )
    return Supply(
        root=root,
        system=system,
        distro=description.recipe.distro,
        owners=description.owners,
        digests=description.digests,
        signatures_checked=description.signatures_checked,
    )

"""Choosing the root that suits a wheel or a build, or else what to download."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

from rocmbundle.bundle.closure import Need
from rocmbundle.bundle.description import Description
from rocmbundle.bundle.folder import damaged_files
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.plan import Plan, damaged_bundle, lacking_versions, plan_bundle
from rocmbundle.bundle.supply import Supply, SystemLibraries
from rocmbundle.model.errors import BundleError
from rocmbundle.model.gpus import covers, describe
from rocmbundle.model.lock import FILE_NAME, Lock
from rocmbundle.model.manifests import Component, required_names
from rocmbundle.model.options import Options
from rocmbundle.model.progress import Progress
from rocmbundle.model.sources import known_releases, newest_release
from rocmbundle.runtime import Release, Root
from rocmbundle.runtime.places import FORCED_ROOT
from rocmbundle.runtime.search import Search
from rocmbundle.usecases.settings import Order, Settings

log = logging.getLogger(__name__)


class Choice:
    """The first root that fits, or else what to download.

    `release` counts unless the options or the lock name one. `first` is tried before the usual places.
    """

    def __init__(
        self,
        components: Sequence[Component],
        needs: Collection[Need],
        settings: Settings,
        release: Release | None = None,
        first: Root | None = None,
    ) -> None:
        options, release = settings.options, first.release if first else release
        self.linked = sorted({need.name for need in needs})
        self.components, self.needs, self.settings = components, needs, settings
        self._order, self.lock = settings.locked_order(components)
        tarballs = {each.package.checksum for each in settings.tarballs(components)}

        def objection(root: Root) -> str | None:
            has_math = any(component.is_math for component in components)
            is_picky = options.distro or options.os_libs or self.lock or has_math
            description = Description.read(root.path) if is_picky else None
            if description and has_math and not covers(description.recipe.gpus, settings.gpus.targets):
                return f"has the data of --gpu {describe(description.recipe.gpus)} only"
            if not tarballs <= {*(description.recipe.aotriton if description else ())}:
                return "is not a bundle with the tarballs of --aotriton"
            if description and has_math and any(map(settings.gpus.need, description.optional)):
                return "is installed without all the extras that are needed"
            return other_origin(description, options, self.lock) or lacking_versions(root, needs)

        self._search = Search(
            release=options.rocm or (self._order.recipe.release if self._order else release),
            need=[*self.linked, *required_names(components)],
            objection=objection,
            first=first,
        )

    def root(self) -> Root | None:
        """Under $ROCMBUNDLE_ROOT a miss is an error, since nothing else may be used."""
        return self._search.result() if os.environ.get(FORCED_ROOT) else self._search.root

    @cached_property
    def download(self) -> tuple[Order, str]:
        """With a few words on why it is that release."""
        release, why = self._search.release, ""
        if release is None:
            release, why = _suitable_release(self.linked, self.needs, self.settings.options)
        return self._order or self.settings.order(self.components, release), why

    def announce_download(self) -> None:
        order, why = self.download
        misfits = self._search.explain(briefly=True)
        found = f"No ROCm on this machine fits:\n{misfits}" if misfits else "This machine has no ROCm."
        log.info("%s\nDownloading ROCm %s%s.", found, order.recipe.release, why)


@contextmanager
def planned_bundle(choice: Choice, progress: Progress) -> Iterator[Plan]:
    """A plan from the first root that fits, else from a download. Its sources last as long as the block."""
    settings = choice.settings
    with ExitStack() as stack:
        if root := choice.root():
            supply = stack.enter_context(_installed_supply(root, settings.options, progress))
            yield plan_bundle(supply, choice.components, settings.gpus, choice.linked)
            return
        from rocmbundle.usecases.download import downloaded_plan  # slow to import, and often not needed

        choice.announce_download()
        order, _ = choice.download
        supply, plan = stack.enter_context(
            downloaded_plan(order, settings, choice.lock, progress, choice.linked)
        )
        if reason := lacking_versions(supply.root, choice.needs):
            raise BundleError(
                f"ROCm {supply.root.release} is too old for the wheel: {reason}.\n"
                "Pass the release that the wheel was built with as --rocm."
            )
        yield plan


def fitting_release(choice: Choice, progress: Progress) -> Release | None:
    """That of planned_bundle. With no root that fits, only a download tells whether it suits the wheel."""
    if root := choice.root():
        return root.release
    with planned_bundle(choice, progress) as plan:
        return plan.recipe.release


def _suitable_release(
    linked: Collection[str], needs: Collection[Need], options: Options
) -> tuple[Release, str]:
    """A root that only lacks a component is most likely the one that the wheel was built with."""
    root = Search(need=linked, objection=lambda root: lacking_versions(root, needs)).root
    if root and root.release and root.release.exact() in known_releases():
        return root.release, f", the release in {root.folder} (pass --rocm to choose)"
    return newest_release(linked, options.distro), ", the newest that suits the wheel (pass --rocm to choose)"


def other_origin(description: Description | None, options: Options, lock: Lock | None) -> str | None:
    """Why a root with this description is not made of the packages that are asked for."""
    if lock and not (description and description.keeps_to(lock)):
        return f"is not a bundle of the packages in {FILE_NAME}"
    if options.distro and (description is None or description.recipe.distro != options.distro):
        return f"is not a bundle of AMD's {options.distro} packages, which --distro asks for"
    if description and options.os_libs not in (None, description.recipe.os_libs):
        return f"was fetched with --os-libs {description.recipe.os_libs}"
    return None


def announce(root: Root) -> None:
    log.info("Taking ROCm %s from %s.", root.release or "of unknown release", root.folder)


@contextmanager
def _installed_supply(root: Root, options: Options, progress: Progress) -> Iterator[Supply]:
    announce(root)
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
        purls=description.purls,
        signatures_checked=description.signatures_checked,
    )

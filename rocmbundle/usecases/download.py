"""Supplies that need the network: ROCm's packages, and system libraries from a distribution."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rocmbundle.bundle.gpu_data import pulled_in
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.plan import Plan, plan_bundle
from rocmbundle.bundle.supply import Supply, SystemLibraries
from rocmbundle.model.content import Content
from rocmbundle.model.errors import listing
from rocmbundle.model.lock import Lock
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.options import Options
from rocmbundle.model.package import Package
from rocmbundle.model.progress import Progress
from rocmbundle.model.sources import known_releases, suggest_release, system
from rocmbundle.model.tarball import AOTRITON
from rocmbundle.repo.cache import Cache
from rocmbundle.repo.client import Access, Client
from rocmbundle.repo.rocm import download_components, rocm_client
from rocmbundle.repo.store import Unpacked
from rocmbundle.repo.system import download_libraries, system_client
from rocmbundle.repo.tarballs import unpack_tarballs
from rocmbundle.repo.trust import read_key_files
from rocmbundle.runtime import Release, Root
from rocmbundle.usecases.settings import Order, Settings

log = logging.getLogger(__name__)


@contextmanager
def accessing(options: Options, lock: Lock | None, progress: Progress) -> Iterator[Access]:
    keys = None if options.no_signatures else read_key_files(options.key)
    cache = Cache(os.environ)
    with cache.in_use():
        yield Access(cache, progress, keys, options.offline, lock.packages if lock else None)


@contextmanager
def downloaded_plan(
    order: Order, settings: Settings, lock: Lock | None, progress: Progress, linked: Sequence[str] = ()
) -> Iterator[tuple[Supply, Plan]]:
    """A bundle of the order's packages, or of the lock's. Its sources last as long as the block."""
    with downloaded_supply(order, settings.options, lock, progress) as supply:
        plan = plan_bundle(supply, order.components, order.gpus, linked)
        if lock and (changed := lock.other_host_files(plan.recipe, plan.host_files())):
            settings.refuse_if_locked(
                "was made on a machine with other system libraries, which --os-libs host takes:\n"
                f"{listing(changed)}\nWith --os-libs repo, a lock suits every machine."
            )
        yield supply, plan


@contextmanager
def downloaded_supply(
    order: Order, options: Options, lock: Lock | None, progress: Progress
) -> Iterator[Supply]:
    """A root made of the components' packages. It lasts as long as the block."""
    build = order.build
    if lock is None and build.release not in known_releases():
        hint = suggest_release(build.release)
        log.warning("ROCm %s is not a known release; asking the server. %s", build.release, hint)
    with ExitStack() as stack:
        access = stack.enter_context(accessing(options, lock, progress))
        libraries = Host(os.environ).as_system()
        if order.recipe.os_libs == "repo":
            # The distribution's large indexes arrive while ROCm downloads.
            early = not build.generation.has_system_libraries
            libraries = stack.enter_context(repo_libraries(options, access, early=early))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rocmbundle-")))
        packages = unpack_tarballs(order.tarballs, access) if AOTRITON in order.recipe.components else []
        _assemble_root(folder, packages, build.release)
        with rocm_client(build, options.mirror, access, order.recipe.gpus) as client:
            packages += _download_root(client, order, folder)
        members = {name: member for each in packages for name, member in each.files.items()}
        yield Supply(
            root=Root(folder),
            system=libraries,
            distro=build.distro.name,
            owners={name: each.package for each in packages for name in each.files},
            members=members,
            packages=[each.package for each in packages],
            signatures_checked=not options.no_signatures,
        )


@contextmanager
def repo_libraries(options: Options, access: Access, *, early: bool = False) -> Iterator[SystemLibraries]:
    with system_client(options.os_mirror, access) as client:
        if early:
            client.start()
        yield SystemLibraries(
            kind="repo",
            find=lambda needs: download_libraries(client, [need.name for need in needs]),
            miss=f"in no package of {system().name}",
        )


def _download_root(client: Client, order: Order, folder: Path) -> list[Unpacked]:
    """Only a library tells which others it links to, so they come in rounds."""
    packages: dict[Package, Unpacked] = {}
    components = order.components
    while True:
        new = download_components(client, order.build, components, order.gpus, had=packages)
        packages |= {each.package: each for each in new}
        _assemble_root(folder, new, order.build.release)
        if not (pulled := pulled_in(Root(folder), components)):
            return list(packages.values())
        components += pulled


def _assemble_root(folder: Path, packages: Sequence[Unpacked], release: Release) -> None:
    """Lay out links to the cached files, so that packages are read just like an installed root.

    The math libraries' data is left out: it may be many thousand files, and the supply lists them.
    """
    folders = catalogue().data_folders
    files = {
        name: member
        for each in packages
        for name, member in each.files.items()
        if not (member.span and name.startswith(folders))
    }
    # All folders first: no name can then be made to pass through a link.
    for parent in set(map(os.path.dirname, (*files, ".info/version"))):
        (folder / parent).mkdir(parents=True, exist_ok=True)
    (folder / ".info/version").write_text(str(release), encoding="ascii")
    for name, member in files.items():
        (folder / name).unlink(missing_ok=True)
        if member.span:
            Content.of_span(member.source, member.span).write_to(folder / name, 0o644)
        else:
            (folder / name).symlink_to(member.source)

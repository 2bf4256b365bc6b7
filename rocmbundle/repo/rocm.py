"""Which of AMD's packages hold which components."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rocmbundle.model.errors import RepositoryError
from rocmbundle.model.manifests import Component, catalogue
from rocmbundle.model.package import Package
from rocmbundle.model.sources import Build, known_releases, suggest_release
from rocmbundle.repo.client import Access, Client
from rocmbundle.repo.discovery import NoIndexError
from rocmbundle.repo.index import Index
from rocmbundle.repo.store import Unpacked
from rocmbundle.runtime import Release


@contextmanager
def rocm_client(build: Build, mirror: str | None, access: Access) -> Iterator[Client]:
    scope = f"rocm {build.release} {build.distro.name}"
    try:
        with Client(build.generation.server, mirror, [build.repository], scope, access) as client:
            yield client
    except NoIndexError as error:
        remedy = "Check --distro, and that --mirror names the folder above rocm/."
        if build.release not in known_releases():
            remedy = suggest_release(build.release)
        elif not build.distro.was_built_for(build.release):
            remedy = f"AMD is not known to have built it for {build.distro.name}. Choose another --distro."
        raise RepositoryError(f"found no repository for ROCm {build.release}:\n{error}\n{remedy}") from None


def download_components(client: Client, build: Build, components: Sequence[Component]) -> list[Unpacked]:
    """The components' packages, with their files named relative to ROCm's prefix."""
    prefix = f"{build.prefix}/"
    keep = [
        *build.generation.keep,
        *catalogue().companions,
        *(glob for each in components for glob in each.tree),
    ]
    choose = partial(choose_packages, client, build, [component.name for component in components])
    packages = client.unpack(choose, [prefix + glob for glob in keep])
    client.remember(each.package for each in packages)
    return [
        Unpacked(each.package, {name.removeprefix(prefix): member for name, member in each.files.items()})
        for each in packages
    ]


def choose_packages(
    client: Client, build: Build, components: Sequence[str], indexes: list[Index]
) -> list[Package]:
    (index,) = indexes
    wanted = build.packages(components)
    listed = {
        name: [each for spelling in build.spellings(name) for each in index.versions(spelling)]
        for name in wanted
    }
    found = {name: [each for each in listed[name] if _is_of(build, each)] for name in wanted}
    if missing := [name for name, is_required in wanted.items() if is_required and not found[name]]:
        names = ", ".join(build.spellings(name)[0] for name in missing)
        where = client.transfers.describe(index.folder)
        others = sorted({str(_release_of(each)) for name in missing for each in listed[name]})
        remedy = "If it is a partial mirror, add them to it, or ask for fewer components with --component."
        if others:
            remedy = f"It has them for {', '.join(others)}: pass that to --rocm."
        elif build.release not in known_releases():
            remedy = suggest_release(build.release)
        raise client.lack(f"{names} of ROCm {build.release} for {build.distro.name}") or RepositoryError(
            f"{where} has no package named {names} for ROCm {build.release}.\n{remedy}"
        )
    return [packages[0] for packages in found.values() if packages]


def _is_of(build: Build, package: Package) -> bool:
    return not build.generation.mixes_releases or _release_of(package) == build.release


def _release_of(package: Package) -> Release | str:
    """A preview such as 10.3.0~pre1 stays text, and so equals no release."""
    upstream = package.version.rpartition(":")[2].partition("-")[0]
    release = Release.leading(upstream)
    return release.exact() if release and str(release) == upstream else upstream

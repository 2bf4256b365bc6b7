"""Which of AMD's packages hold which components."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from rocmbundle.model.errors import RepositoryError
from rocmbundle.model.gpus import Gpus, describe
from rocmbundle.model.manifests import Component, catalogue
from rocmbundle.model.package import Package
from rocmbundle.model.sources import Build, known_releases, suggest_release
from rocmbundle.repo.client import Access, Client
from rocmbundle.repo.discovery import NoIndexError
from rocmbundle.repo.index import Index
from rocmbundle.repo.store import Unpacked
from rocmbundle.runtime import Release

_OTHER_BUILDS = ("-asan", "-dbgsym", "-debuginfo", "-rpath")


@contextmanager
def rocm_client(
    build: Build, mirror: str | None, access: Access, gpus: Sequence[str] | None = None
) -> Iterator[Client]:
    """What was taken for some `gpus` must not pass, offline, for all that there is. The reverse may."""
    scope = f"rocm {build.release} {build.distro.name}"
    scopes = [scope] if gpus is None else [f"{scope} {describe(gpus)}", scope]
    try:
        with Client(build.generation.server, mirror, [build.repository], scopes, access) as client:
            yield client
    except NoIndexError as error:
        remedy = "Check --distro, and that --mirror names the folder above rocm/."
        if build.release not in known_releases():
            remedy = suggest_release(build.release)
        elif not build.distro.was_built_for(build.release):
            remedy = f"AMD is not known to have built it for {build.distro.name}. Choose another --distro."
        raise RepositoryError(f"found no repository for ROCm {build.release}:\n{error}\n{remedy}") from None


def download_components(
    client: Client, build: Build, components: Sequence[Component], gpus: Gpus, had: Collection[Package]
) -> list[Unpacked]:
    """The components' packages but those `had`, with their files named relative to ROCm's prefix.

    The cache keeps a package's data for all GPUs, so that the next build for another needs no download.
    """
    prefix = f"{build.prefix}/"
    data = (glob for each in catalogue().components.values() for glob in (*each.data, *each.helpers))
    keep = [
        *build.generation.keep,
        *catalogue().companions,
        *(f"{glob}*" for glob in data),
        *(glob for each in components for glob in each.tree),
    ]
    names = [component.name for component in components]

    def choose(indexes: list[Index]) -> list[Package]:
        return [each for each in choose_packages(client, build, names, gpus, indexes) if each not in had]

    packages = client.unpack(choose, [prefix + glob for glob in keep])
    client.remember(each.package for each in packages)
    return [
        Unpacked(each.package, {name.removeprefix(prefix): member for name, member in each.files.items()})
        for each in packages
    ]


def choose_packages(
    client: Client, build: Build, components: Sequence[str], gpus: Gpus, indexes: list[Index]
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
    names_of_devices = {name for glob in build.device_packages(components) for name in index.names(glob)}
    for name in sorted(filter(gpus.need, names_of_devices)):
        if not name.endswith(_OTHER_BUILDS):
            found[name] = [each for each in index.versions(name) if _is_of(build, each)]
    return [packages[0] for packages in found.values() if packages]


def _is_of(build: Build, package: Package) -> bool:
    return not build.generation.mixes_releases or _release_of(package) == build.release


def _release_of(package: Package) -> Release | str:
    """A preview such as 10.3.0~pre1 stays text, and so equals no release."""
    upstream = package.version.rpartition(":")[2].partition("-")[0]
    release = Release.leading(upstream)
    return release.exact() if release and str(release) == upstream else upstream

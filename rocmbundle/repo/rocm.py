"""Which of AMD's packages hold which components."""

from __future__ import annotations

from collections.abc import Iterable

from rocmbundle.model.errors import RepositoryError
from rocmbundle.model.manifests import Component, Generation, fill, known_releases, suggest_release
from rocmbundle.model.package import Package
from rocmbundle.repo.cache import Unpacked
from rocmbundle.repo.client import Client, NoIndexError
from rocmbundle.repo.yum import Index
from rocmbundle.runtime import Release


def download_components(
    client: Client, generation: Generation, release: Release, components: Iterable[Component]
) -> list[Unpacked]:
    """The components' packages, with their files named relative to ROCm's prefix."""
    names = [component.name for component in components]

    def choose(indexes: list[Index]) -> list[Package]:
        (index,) = indexes
        required = [package for name in names for package in generation.required_packages[name]]
        optional = [package for name in names for package in generation.optional_packages[name]]
        found = {name: _find(index, generation, release, name) for name in (*required, *optional)}
        missing = [name for name in required if found[name] is None]
        if missing:
            raise RepositoryError(
                f"{client.describe(index.folder)} has no package named {', '.join(missing)}.\n"
                "If it is a partial mirror, add them to it, or ask for fewer components with --component."
            )
        return [package for package in found.values() if package]

    prefix = f"{fill(generation.prefix, release)}/"
    try:
        packages = client.unpack(choose, [prefix + pattern for pattern in generation.keep])
    except NoIndexError as error:
        remedy = "Check --distro, and that --mirror names the folder above rocm/."
        if release.exact() not in known_releases():
            remedy = suggest_release(release)
        raise RepositoryError(f"found no repository for ROCm {release}:\n{error}\n{remedy}") from None
    return [
        Unpacked(each.package, {name.removeprefix(prefix): path for name, path in each.files.items()})
        for each in packages
    ]


def _find(index: Index, generation: Generation, release: Release, name: str) -> Package | None:
    spellings = (fill(template, release, name=name) for template in generation.package_names)
    return next(filter(None, map(index.newest, spellings)), None)

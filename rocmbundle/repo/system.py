"""System libraries from a distribution's repositories, found by SONAME."""

from __future__ import annotations

from collections.abc import Collection

from rocmbundle.model.errors import RepositoryError
from rocmbundle.model.manifests import System
from rocmbundle.model.package import Found, Package
from rocmbundle.repo.cache import Unpacked
from rocmbundle.repo.client import Client, NoIndexError
from rocmbundle.repo.yum import Index


def download_libraries(client: Client, system: System, sonames: Collection[str]) -> dict[str, Found]:
    """The libraries that the distribution has, of those named."""
    found: dict[str, Found] = {}
    tried: set[Package] = set()

    def choose(indexes: list[Index]) -> list[Package]:
        chosen = []
        for soname in set(sonames) - set(found):
            untried = [
                package for index in indexes for package in index.providers(soname) if package not in tried
            ]
            chosen += untried[:1]
        return chosen

    # A package may "provide" a private copy outside the library folders; then the next one gets its turn.
    try:
        while packages := client.unpack(choose, system.keep):
            for unpacked in packages:
                tried.add(unpacked.package)
                found = {**_libraries_in(unpacked, system, sonames), **found}
    except NoIndexError as error:
        raise RepositoryError(
            f"found no repository of {system.name}, which the system libraries come from:\n{error}\n"
            f"Check that --os-mirror stands for {system.server}, or pass --os-libs host."
        ) from None
    return found


def _libraries_in(unpacked: Unpacked, system: System, sonames: Collection[str]) -> dict[str, Found]:
    companions = {
        name.removeprefix(f"{system.prefix}/"): path
        for name, path in unpacked.files.items()
        if name.startswith(f"{system.prefix}/share/")
    }
    return {
        soname: Found(source, unpacked.package, companions)
        for soname in sonames
        for folder in system.library_folders
        if (source := unpacked.files.get(f"{folder}/{soname}"))
    }

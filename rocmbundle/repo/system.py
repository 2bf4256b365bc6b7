"""System libraries from a distribution's repositories, found by SONAME."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from rocmbundle.model.errors import RepositoryError
from rocmbundle.model.package import Found, Package
from rocmbundle.model.sources import system
from rocmbundle.repo.client import Access, Client
from rocmbundle.repo.discovery import NoIndexError
from rocmbundle.repo.index import Index
from rocmbundle.repo.store import Unpacked


@contextmanager
def system_client(mirror: str | None, access: Access) -> Iterator[Client]:
    name, server = system().name, system().server
    try:
        with Client(server, mirror, system().repositories, [name], access) as client:
            yield client
    except NoIndexError as error:
        raise RepositoryError(
            f"found no repository of {name}, which the system libraries come from:\n{error}\n"
            f"Check that --os-mirror stands for {server.url}, or pass --os-libs host."
        ) from None


def download_libraries(client: Client, sonames: Collection[str]) -> dict[str, Found]:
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
        for name in {system().licence_packages.get(package.name) for package in chosen}:
            chosen += [package for index in indexes if name for package in index.versions(name)][:1]
        return chosen

    # A package may "provide" a private copy outside the library folders; then the next one gets its turn.
    while sonames and (packages := client.unpack(choose, system().keep)):
        for unpacked in packages:
            tried.add(unpacked.package)
            found = {**_libraries_in(unpacked, packages, sonames), **found}
    used = (each for library in found.values() for each in (*library.companions.values(), library))
    client.remember(each.package for each in used if each.package)
    if (missing := sorted(set(sonames) - set(found))) and (error := client.lack(", ".join(missing))):
        raise error
    return found


def _libraries_in(unpacked: Unpacked, others: list[Unpacked], sonames: Collection[str]) -> dict[str, Found]:
    companions = {
        name.removeprefix(f"{system().prefix}/"): Found(member.source, each.package)
        for each in others
        if system().accompanies(each.package.name, unpacked.package.name)
        for name, member in each.files.items()
        if name.startswith(f"{system().prefix}/share/")
    }
    return {
        soname: Found(member.source, replace(unpacked.package, sonames=(soname,)), companions)
        for soname in sonames
        for folder in system().library_folders
        if (member := unpacked.files.get(f"{folder}/{soname}"))
    }

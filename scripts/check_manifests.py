"""Hold the manifests against the live servers. It downloads indexes, keys and the first bytes of packages.

For each known release and build it asks: is there an index, does it list every component's packages, do they
exist, and are they signed by a pinned key? It also looks for releases that the manifests lack. Exits with 1
if anything is amiss.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from rocmbundle import Release, RocmBundleError
from rocmbundle.model.errors import RepositoryError
from rocmbundle.model.gpus import Gpus
from rocmbundle.model.package import Package
from rocmbundle.model.progress import no_progress
from rocmbundle.model.sources import Build, Generation, generation_of, generations, known_releases, system
from rocmbundle.repo.cache import Cache
from rocmbundle.repo.client import Access, Client
from rocmbundle.repo.opening import is_rpm, signer_of_rpm
from rocmbundle.repo.rocm import choose_packages, rocm_client
from rocmbundle.repo.rpm_header import read_header
from rocmbundle.repo.streams import Reader
from rocmbundle.repo.system import system_client
from rocmbundle.repo.trust import read_key_files


def check_packages(client: Client, packages: list[Package]) -> str:
    assert client.trust
    signers = set()
    for package in packages:
        where = client.transfers.describe(package.path)
        with (
            client.transfers.blaming(package.path, "a usable package"),
            closing(client.transfers.read(package.path)) as chunks,
        ):
            reader = Reader(chunks)
            if is_rpm(package):
                signers.add(signer_of_rpm(read_header(reader), package, client.trust, where))
            elif reader.peek(7) == b"!<arch>":
                signers.add(package.signed_by)
            else:
                raise RepositoryError(f"{where} is not a deb")
    return f"{len(packages)} packages, signed by {', '.join(sorted(map(str, signers)))}"


def check_build(build: Build, mirror: str | None, access: Access) -> str:
    with rocm_client(build, mirror, access) as client:
        choose = partial(choose_packages, client, build, build.known_components(), Gpus())
        return check_packages(client, client.choose(choose))


def check_system(mirror: str | None, access: Access) -> str:
    def choose(indexes: list) -> Iterator[Package]:
        for soname in system().expected:
            providers = [package for index in indexes for package in index.providers(soname)]
            if not providers:
                raise RepositoryError(f"no package provides {soname}")
            yield providers[0]

    with system_client(mirror, access) as client:
        return check_packages(client, client.choose(choose))


def successors(generation: Generation) -> Iterator[Release]:
    """The releases that could come next after the known ones."""
    major, minor, _ = generation.releases[-1]
    later = {(*release[:2], release[2] + 1) for release in generation.releases}
    for release in map(Release, sorted({*later, (major, minor + 1, 0), (major + 1, 0, 0)})):
        if release not in known_releases() and (generation.before is None or release < generation.before):
            yield release


def report(label: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok    {label}: {check()}", flush=True)
    except RocmBundleError as error:
        print(f"FAIL  {label}: {error}".replace("\n", "\n        "), flush=True)
        return False
    return True


def check_all(arguments: argparse.Namespace, access: Access) -> bool:
    results = [report(system().name, partial(check_system, arguments.os_mirror, access))]
    for release in arguments.rocm or known_releases():
        for name, distro in generation_of(release).distros.items():
            if distro.was_built_for(release.exact()) and name in (arguments.distro or [name]):
                check = partial(check_build, Build.of(release, name), arguments.mirror, access)
                results.append(report(f"{release.exact()} {name}", check))
    for generation in generations():
        for release in successors(generation):
            try:
                check_build(Build.of(release, None), arguments.mirror, access)
            except RocmBundleError:
                continue
            print(f"NEW   {release} can be fetched: add it to `releases` in its manifest", flush=True)
    print(f"{results.count(False)} of {len(results)} checks failed")
    return all(results)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-manifests", description=__doc__)
    parser.add_argument("--rocm", metavar="RELEASE", action="append", help="only this release; repeatable")
    parser.add_argument("--distro", action="append", help="only this build; repeatable")
    parser.add_argument("--mirror", metavar="URL|FOLDER", help="check this in place of AMD's servers")
    parser.add_argument("--os-mirror", metavar="URL|FOLDER", help="check this in place of AlmaLinux's")
    parser.add_argument("--key", metavar="FILE", action="append", default=[], help="trust this key as well")
    arguments = parser.parse_args()
    try:
        arguments.rocm = list(map(Release.parse, arguments.rocm or ()))
        with tempfile.TemporaryDirectory() as scratch:
            cache = Cache({"ROCMBUNDLE_CACHE": scratch})
            access = Access(cache, no_progress, read_key_files(arguments.key), offline=False, locked=None)
            sys.exit(0 if check_all(arguments, access) else 1)
    except RocmBundleError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

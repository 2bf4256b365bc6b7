"""The manifests against public records of AMD's servers, and scripts/check-manifests."""

import csv
import os
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import pytest

from helpers import SHARED_DATA, needs_shared_data, reply
from rocmbundle import Release
from rocmbundle.model.gpus import Gpus
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.progress import no_progress
from rocmbundle.model.sources import Build, known_releases
from rocmbundle.repo.cache import Cache
from rocmbundle.repo.client import Access
from rocmbundle.repo.rocm import choose_packages, rocm_client
from rocmbundle.repo.trust import read_key_files
from standin import signing
from standin.apt import write_suite
from standin.repository import Rpm, primary_xml, record, write_index

DISTROS = {"ubuntu2204": "jammy", "ubuntu2404": "noble"}


@pytest.fixture(scope="module")
def known():
    """AMD's own packages by release and distro, without the moving aliases and the repositories of libdrm."""
    rows = defaultdict(list)
    with (SHARED_DATA / "known-packages.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            is_ours = "/rocm/" in row["url"] and not {"latest", "7.0_rc1"} & set(row["url"].split("/"))
            if is_ours and row["distro"] != "ubuntu2604":
                rows[row["rocm"], DISTROS.get(row["distro"], row["distro"])].append(row)
    return rows


def chosen_urls(build, components, mirror):
    access = Access(Cache(os.environ), no_progress, read_key_files([signing.public_key()]), False, None)
    with rocm_client(build, str(mirror), access) as client:
        packages = client.choose(partial(choose_packages, client, build, components, Gpus()))
    return {f"{build.generation.server.url}/{package.path}" for package in packages}


def components_in(build, rows):
    """Those whose packages the records have: for many releases they are only what some project took."""
    listed = {row["package"] for row in rows}
    return [
        component
        for component in catalogue().components
        if all(
            listed & set(build.spellings(name))
            for name, is_required in build.packages([component]).items()
            if is_required
        )
    ]


@needs_shared_data
def test_every_real_url_lies_in_a_folder_that_we_ask(known):
    assert len(known) > 50
    for (release, distro), rows in known.items():
        build = Build.of(Release.parse(release), distro)
        folders = [f"{build.generation.server.url}/{folder}" for folder in build.repository.folders]
        assert build.release in known_releases()
        assert build.distro.was_built_for(build.release)
        for row in rows:
            assert row["url"].rpartition("/pool/" if build.distro.suite else "/")[0] in folders


@needs_shared_data
def test_for_each_release_the_urls_that_we_choose_exist(known, tmp_path):
    served = set()
    for (release, distro), rows in known.items():
        build = Build.of(Release.parse(release), distro)
        base = build.generation.server.url + "/"
        place = rows[0]["url"].removeprefix(base).rpartition("/pool/" if build.distro.suite else "/")[0]
        files = {row["url"].removeprefix(f"{base}{place}/"): row for row in rows}
        write_listing(tmp_path / place, build.distro.suite, files)
        components = components_in(build, rows)

        # The records have a library's headers more seldom than the library.
        urls = set().union(*(chosen_urls(build, [each], tmp_path) for each in components))

        assert urls <= {row["url"] for row in rows}
        assert not [url for url in urls if "-asan" in url or "-rpath" in url or "-dbgsym" in url]
        assert len(rows) < 100 or {*components, "amd-smi"} >= {*build.known_components()} - {
            "rocrand",
            "hiprand",
        }, (release, distro)
        if urls:
            served.add(release)
    assert served == {release for release, _ in known}


def write_listing(folder, suite, files):
    if suite:
        stanzas = (
            f"Package: {row['package']}\nVersion: {row['version']}\nArchitecture: amd64\nFilename: {path}\n"
            f"Size: 1\nSHA256: {'0' * 64}\n"
            for path, row in files.items()
        )
        write_suite(folder / "dists" / suite, "\n".join(stanzas).encode())
    else:
        rpms = {path: Rpm(row["package"], *row["version"].rsplit("-", 1)) for path, row in files.items()}
        write_index(folder, primary_xml([record(rpm, path, b"x") for path, rpm in rpms.items()]), "")


@needs_shared_data
@pytest.mark.parametrize("release", ["6.2", "6.2.2", "6.3.1"])
def test_amds_real_apt_indexes_have_every_component(known, tmp_path, release):
    listing = (SHARED_DATA / f"apt-{release}-focal.Packages").read_bytes()
    write_suite(tmp_path / f"rocm/apt/{release}/dists/focal", listing)
    build = Build.of(Release.parse(release), "focal")

    urls = chosen_urls(build, list(catalogue().components), tmp_path)

    names = {url.split("/")[-2] for url in urls}
    gone = {"hsakmt-roct-dev" if release == "6.3.1" else "hipblas-common-dev"}
    gpus = ["900", "906", "908", "90a", "1030", *(["942"] if release == "6.3.1" else [])]
    databases = {f"miopen-hip-gfx{gpu}kdb" for gpu in gpus}
    assert names == build.packages(catalogue().components).keys() - gone | databases
    unrecorded = urls - {row["url"] for row in known[str(build.release), "focal"]}
    assert sorted(url.split("/")[-2] for url in unrecorded) == [
        "amd-smi-lib",
        "hipcc",
    ]  # which the table has for no release


def check_manifests(*arguments):
    script = Path(__file__).parents[1] / "scripts/check_manifests.py"
    mirrors = ["--mirror", os.environ["ROCMBUNDLE_MIRROR"], "--os-mirror", os.environ["ROCMBUNDLE_OS_MIRROR"]]
    command = [sys.executable, script, *mirrors, "--key", signing.public_key(), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_check_manifests_passes_a_whole_server_and_finds_a_new_release(server):
    result = check_manifests("--rocm", "6.2")

    assert (result.returncode, result.stdout.count("ok    ")) == (0, 7)
    assert [line.split()[1] for line in result.stdout.splitlines() if line.startswith("NEW")] == ["10.2.1"]


def test_check_manifests_names_what_is_amiss(server):
    server.intercept = lambda handler: (
        ("/comgr_" in handler.path or "/libdrm" in handler.path) and reply(handler, 404)
    )

    result = check_manifests("--rocm", "6.2", "--rocm", "6.3", "--distro", "el8", "--distro", "jammy")

    failed = [line[6:].partition(":")[0] for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert (result.returncode, failed) == (1, ["AlmaLinux 8", "6.2.0 jammy", "6.3.0 el8", "6.3.0 jammy"])

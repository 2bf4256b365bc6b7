"""Licence texts, the SBOM, --dry-run and --max-size."""

import hashlib
import json
import os
import platform
import random
import re
import shutil
import subprocess
import urllib.parse
import zipfile
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from hypothesis import given
from hypothesis import strategies as st
from packageurl import PackageURL

import rocmbundle
from helpers import (
    BUNDLE,
    library_calling,
    make_wheel,
    members_of,
    snapshot,
)
from rocmbundle.model.purl import Purl
from standin.compiler import compile_c
from standin.repository import Rpm

GOMP = Path("/usr/lib/x86_64-linux-gnu/libgomp.so.1")
needs_debians_gomp = pytest.mark.skipif(not GOMP.exists() and not os.environ.get("CI"), reason="needs Debian")


def sbom_of(wheel):
    """Its packages by name, once it has proved valid and true."""
    members = members_of(wheel)
    text = members["demo-1.0.dist-info/sboms/rocmbundle.cdx.json"].decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    packages = {entry["name"]: entry for entry in json.loads(text)["components"]}
    for entry in packages.values():
        purl = PackageURL.from_string(entry["purl"])
        assert (purl.name, purl.version) == (entry["name"], entry.get("version"))
        for file in entry["components"]:
            assert file["hashes"][0]["content"] == hashlib.sha256(members[file["name"]]).hexdigest()
        entry["files"] = {file["name"]: members[file["name"]] for file in entry["components"]}
    return packages


def wheel_linking(library, tmp_path, package):
    extension = library_calling(flags=[library, f"-Wl,-rpath,{library.parent}"])
    return make_wheel(tmp_path, {**package, "demo/other.so": extension})


@pytest.mark.parametrize("distro", ["el8", "jammy"])
def test_each_downloaded_package_is_in_the_sbom_with_its_licence(cli, wheel, server, stand_in, distro):
    mirror = server.url.replace("//", "//me:hunter2@") + "/amd"
    options = [
        "--rocm",
        "6.2",
        "--distro",
        distro,
        "--os-libs",
        "repo",
        "--mirror",
        mirror,
        "--component",
        "lld",
    ]

    outcome = cli("vendor", wheel, *options)

    packages, members = sbom_of(outcome.out.strip()), members_of(outcome.out.strip())
    homes = {"https://repo.radeon.com": "amd", "https://repo.almalinux.org/almalinux": "almalinux"}
    for name, entry in packages.items():
        url = urllib.parse.unquote(entry["externalReferences"][0]["url"])
        (path,) = (
            stand_in / f"{homes[home]}{url.removeprefix(home)}" for home in homes if url.startswith(home)
        )
        assert entry["hashes"] == [
            {"alg": "SHA-256", "content": hashlib.sha256(path.read_bytes()).hexdigest()}
        ]
        assert entry["version"] in path.name
        licensor = "ncurses-base" if name == "ncurses-libs" else name
        assert f"The licence of {licensor}.\n".encode() in packages[licensor]["files"].values()
    listed = {name for entry in packages.values() for name in entry["files"]}
    assert {name for name in members if ".so." in name or name.endswith("ld.lld")} <= listed
    assert not [name for name, data in members.items() if b"hunter2" in data or b"127.0.0.1" in data]
    assert "warning" not in outcome.err


@needs_debians_gomp
def test_a_library_of_debians_comes_with_its_version_and_the_licences_it_refers_to(tmp_path, package, bundle):
    entry = sbom_of(rocmbundle.vendor(wheel_linking(GOMP, tmp_path, package)))["libgomp1"]

    asked = subprocess.check_output(["dpkg-query", "-W", "-f", "${Version}", "libgomp1"], text=True)
    assert (entry["version"], entry["purl"].partition("/")[0]) == (asked, "pkg:deb")
    texts = {Path(name).name: data for name, data in entry["files"].items()}
    assert texts["copyright"] == Path("/usr/share/doc/libgomp1/copyright").read_bytes()
    assert b"GNU GENERAL PUBLIC LICENSE" in texts["GPL"]


@needs_debians_gomp
@pytest.mark.skipif(not shutil.which("rpm"), reason="needs rpm")
def test_on_a_system_with_rpm_its_database_is_asked(tmp_path, package, bundle, monkeypatch):
    licence = tmp_path / "share/licenses/libgomp/COPYING3"
    licence.parent.mkdir(parents=True)
    licence.write_text("terms")
    members = {str(path.resolve())[1:]: b"" for path in (GOMP, licence)}
    Path("a.rpm").write_bytes(Rpm("libgomp", "8.5.0", "22.el8", members).to_bytes())
    (tmp_path / ".rpmmacros").write_text(f"%_dbpath {tmp_path}/database\n")
    os.environ["HOME"] = str(tmp_path)
    subprocess.run(
        ["rpm", "--install", "--justdb", "--nodeps", "--nosignature", "--ignoreos", "a.rpm"], check=True
    )
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "almalinux", "ID_LIKE": "rhel"})

    entry = sbom_of(rocmbundle.vendor(wheel_linking(GOMP, tmp_path, package)))["libgomp"]

    assert entry["purl"] == "pkg:rpm/almalinux/libgomp@8.5.0-22.el8?arch=x86_64"
    assert entry["files"]["demo.libs/licenses/libgomp/COPYING3"] == b"terms"


def test_a_library_of_condas_comes_with_its_version_and_licence(tmp_path, package, bundle):
    library = compile_c(tmp_path / "env/lib/libopenblas.so.0", "")
    record = {"name": "libopenblas", "version": "0.3.27", "build": "h1", "files": ["lib/libopenblas.so.0"]}
    record |= {"extracted_package_dir": f"{tmp_path}/pkgs/x", "url": "https://host.invalid/t/hunter2/x.conda"}
    for name, text in {
        "env/conda-meta/x.json": json.dumps(record),
        "pkgs/x/info/licenses/lapack/LICENSE": "BSD",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)

    entry = sbom_of(rocmbundle.vendor(wheel_linking(library, tmp_path, package)))["libopenblas"]

    assert (entry["purl"], "hunter2" in str(entry)) == ("pkg:conda/libopenblas@0.3.27?build=h1", False)
    assert entry["files"]["demo.libs/licenses/libopenblas/lapack/LICENSE"] == b"BSD"


def test_a_library_of_no_package_gets_the_licence_in_its_prefix_or_a_warning(cli, tmp_path, package, bundle):
    wheel = wheel_linking(compile_c(tmp_path / "local/lib/libopenblas.so.0", ""), tmp_path, package)
    assert "found no licence text for:\n  libopenblas.so.0" in cli("vendor", wheel).err
    (tmp_path / "local/share/doc/OpenBLAS").mkdir(parents=True)
    (tmp_path / "local/share/doc/OpenBLAS/LICENSE").write_text("BSD")

    outcome = cli("vendor", wheel)

    assert "warning" not in outcome.err
    assert b"BSD" in sbom_of(outcome.out.strip())["openblas"]["files"].values()


def test_what_is_known_of_the_hosts_libraries_outlasts_them_in_a_bundle(wheel, installed, tmp_path):
    host = shutil.copytree(installed / "usr", tmp_path / "usr", symlinks=True)
    (host / "share/licenses/numactl-libs").rename(host / "share/licenses/libnuma")
    os.environ["LD_LIBRARY_PATH"] = str(host / "lib64")
    direct = rocmbundle.vendor(wheel, rocm="6.2", distro="jammy", wheel_dir="direct")
    rocmbundle.fetch(rocm="6.2", distro="jammy")
    shutil.rmtree(host)

    output = rocmbundle.vendor(wheel)

    assert b"The licence of numactl-libs.\n" in sbom_of(output)["numa"]["files"].values()
    assert output.read_bytes() == direct.read_bytes()


def test_an_installed_rocm_is_in_the_sbom_with_its_release(wheel, installed):
    os.environ.update(
        ROCM_PATH=str(installed / "opt/rocm-6.2.0"), LD_LIBRARY_PATH=str(installed / "usr/lib64")
    )

    entry = sbom_of(rocmbundle.vendor(wheel))["rocm"]

    assert entry["version"] == "6.2.0"
    assert {f"{BUNDLE}/lib/libamdhip64.so.6", f"{BUNDLE}/share/doc/hip/LICENSE.txt"} <= entry["files"].keys()


words = st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=3)


@given(st.none() | words, words, st.none() | words, words)
def test_a_package_url_reads_back(namespace, name, version, value):
    purl = Purl("deb", namespace, name, version, (("arch", value),))

    assert Purl.parse(str(purl)) == purl


def test_a_dry_run_writes_nothing_and_tells_the_truth(cli, wheel, project):
    table = cli("vendor", wheel, "--rocm", "6.2", "--dry-run").out
    report = json.loads(cli("vendor", wheel, "--rocm", "6.2", "--dry-run", "--json").out)
    assert snapshot(project) == {}
    assert rocmbundle.vendor(wheel, rocm="6.2", dry_run=True).size == report["size"]

    output = rocmbundle.vendor(wheel, rocm="6.2")

    assert (report["wheel"], report["size"]) == (str(output), output.stat().st_size)
    with zipfile.ZipFile(output) as archive:
        true = [(info.filename, info.file_size, info.compress_size) for info in archive.infolist()]
    assert [(row["path"], row["size"], row["packed_size"]) for row in report["files"]] == true
    rows = {
        cells[2]: cells[:2:-1]
        for line in table.splitlines()
        if len(cells := re.split("  +", line.strip())) == 5
    }
    assert rows[f"{BUNDLE}/lib/libamdhip64.so.6"] == [
        "hip-runtime-amd 6.2.41133.60200-66.el8",
        "the wheel links to it",
    ]
    assert rows[f"{BUNDLE}/lib/libhiprtc.so.6"][1] == "component hip"
    assert [cells for name, cells in rows.items() if "/libelf-" in name] == [
        ["elfutils-libelf 0.190-10.el8", "needed by libhsa-runtime64.so.1"]
    ]
    assert rows["1 other file"] == ["the wheel", "unchanged"]


def test_a_wheel_over_the_limit_fails_and_what_takes_the_room_is_shown(cli, tmp_path, package, bundle):
    wheel = make_wheel(tmp_path, {**package, "demo/weights": random.Random(0).randbytes(900_000)})
    size = rocmbundle.vendor(wheel, dry_run=True).size

    for extra in ([], ["--dry-run"]):
        outcome = cli("vendor", wheel, "--max-size", size - 1, *extra)
        assert outcome.status == 1
        assert re.search(r"over --max-size:\n +0.9 MB +9\d% +demo/weights", outcome.err)
    assert os.listdir("wheelhouse") == []
    assert cli("vendor", wheel, "--max-size", size).status == 0


def test_the_sbom_follows_a_graft_that_is_stripped_later(tmp_path, package, bundle):
    first = rocmbundle.vendor(wheel_linking(compile_c(tmp_path / "libmine.so", ""), tmp_path, package))

    second = rocmbundle.vendor(first, wheel_dir="again", strip=True)

    assert sbom_of(second)["mine"]["files"] != sbom_of(first)["mine"]["files"]

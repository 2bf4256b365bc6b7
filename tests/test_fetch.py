import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    dynamic_entries,
    has_executable_stack,
    library_calling,
    mirror_of,
    newly_mapped,
    package_named,
    run_python,
    snapshot,
)
from standin import layout, tiny
from standin.repository import Link

BUNDLE = Path("third_party/rocm")


def test_a_bundle_has_the_documented_layout(cli, project):
    outcome = cli("fetch", "--rocm", "6.2")

    assert (outcome.status, outcome.out) == (0, f"{project / BUNDLE}\n")
    files = {
        re.sub("-[0-9a-f]{8}", "-HASH", name) for name, data in snapshot(BUNDLE).items() if data is not True
    }
    assert {name for name in files if not name.startswith("share/")} == {
        *(".gitignore", ".info/version", "bundle.json", "llvm/bin/ld.lld"),
        *("amdgcn/bitcode/ockl.bc", "amdgcn/bitcode/ocml.bc"),
        *("include/hip/hip_runtime.h", "include/hip/amd_detail/amd_hip_runtime.h", "include/hsa/hsa.h"),
        *("lib/libamdhip64.so.6", "lib/libhiprtc.so.6", "lib/libamd_comgr.so.2", "lib/libhsa-runtime64.so.1"),
        *("lib/libamdhip64.so", "lib/libhiprtc.so", "lib/libamd_comgr.so", "lib/libhsa-runtime64.so"),
        *("lib/librocm-core.so.1", "lib/librocprofiler-register.so.0"),
        *("lib/librocm-core.so", "lib/librocprofiler-register.so"),
        *(f"lib/{name.replace('.so', '-HASH.so')}" for name in tiny.SYSTEM_NEEDS),
    }
    assert {"share/libdrm/amdgpu.ids", "share/doc/hip/LICENSE.txt", "share/licenses/xz-libs/COPYING"} <= files
    assert (BUNDLE / ".info/version").read_text() == "6.2.0\n"
    assert os.readlink(BUNDLE / "lib/libamdhip64.so") == "libamdhip64.so.6"


@pytest.mark.parametrize("release", ["6.2", "7.2.4"])
def test_a_moved_bundle_runs_on_its_own_libraries_whatever_the_library_path(release, tmp_path, installed):
    moved = tmp_path / "moved elsewhere"
    rocmbundle.fetch(rocm=release).path.rename(moved)
    shutil.rmtree(tmp_path / "cache")
    decoys = {"LD_LIBRARY_PATH": ":".join(map(str, [*installed.glob("opt/*/lib"), installed / "usr/lib64"]))}

    result, mapped = run_python(
        f"import ctypes; lib = {str(moved / 'lib')!r}\n"
        "result = [ctypes.CDLL(f'{lib}/lib{name}.so')[f'probe_{name}']() for name in ('hiprtc', 'amdhip64')]",
        env=decoys,
    )

    assert result == [1, 1]
    assert {path.parent for path in newly_mapped(mapped) if path.name != "libdl.so.2"} == {moved / "lib"}
    assert subprocess.check_output([moved / "llvm/bin/ld.lld"], env={}) == b"tiny LLD\n"
    assert (moved / "amdgcn/bitcode/ocml.bc").read_bytes().endswith(b"ocml")
    assert layout.DECOY not in snapshot(moved).values()


def test_binaries_get_a_relative_rpath_their_own_name_and_a_plain_stack(installed):
    root = rocmbundle.fetch(rocm="6.2")

    assert has_executable_stack(installed / "opt/rocm-6.2.0/lib/libamdhip64.so")
    for library in (root.path / "lib").glob("*.so.*"):
        entries = dynamic_entries(library)
        assert (entries["soname"], entries["rpath"], entries["runpath"]) == ([library.name], ["$ORIGIN"], [])
        assert not has_executable_stack(library)
    assert dynamic_entries(root.tool("ld.lld"))["rpath"] == ["$ORIGIN/../../lib"]


def test_bundle_json_describes_every_file_and_its_package(stand_in):
    folder = rocmbundle.fetch(rocm="6.2").path
    description = json.loads((folder / "bundle.json").read_bytes())

    assert [description[key] for key in ("format", "release", "distro", "os_libs")] == [
        1,
        "6.2.0",
        "el8",
        "repo",
    ]
    on_disk = {
        name: data for name, data in snapshot(folder).items() if data is not True and name != "bundle.json"
    }
    assert {name: entry.get("link") or entry["sha256"] for name, entry in description["files"].items()} == {
        name: data if isinstance(data, str) else hashlib.sha256(data).hexdigest()
        for name, data in on_disk.items()
    }
    assert description["packages"][description["files"]["llvm/bin/ld.lld"]["package"]]["name"] == "rocm-llvm"
    for package in description["packages"]:
        data = (
            stand_in / {"rocm": "amd", "os": "almalinux"}[package["repository"]] / package["path"]
        ).read_bytes()
        assert package["checksum"] == f"sha256:{hashlib.sha256(data).hexdigest()}"


def test_the_bytes_do_not_depend_on_the_mirror_or_the_cache(server, stand_in, tmp_path):
    over_http = snapshot(rocmbundle.fetch(rocm="6.2", dest="a").path)
    from_cache = snapshot(rocmbundle.fetch(rocm="6.2", dest="b").path)
    shutil.rmtree(tmp_path / "cache")
    mirrors = {"mirror": stand_in / "amd", "os_mirror": (stand_in / "almalinux").as_uri()}

    assert over_http == from_cache == snapshot(rocmbundle.fetch(rocm="6.2", dest="c", **mirrors).path)


def test_only_the_packages_of_the_components_are_asked_for_at_amds_urls(server):
    root = rocmbundle.fetch(rocm="6.2", component="lld")

    assert {path for path in server.requests if path.endswith(".rpm")} == {
        "/amd/rocm/el8/6.2/main/rocm-llvm-18.0.0.24292.60200-66.el8.x86_64.rpm",
        "/almalinux/8/BaseOS/x86_64/os/Packages/libxml2-2.9.7-10.el8.x86_64.rpm",
        "/almalinux/8/BaseOS/x86_64/os/Packages/libzstd-1.4.4-10.el8.x86_64.rpm",
        "/almalinux/8/BaseOS/x86_64/os/Packages/xz-libs-5.2.4-10.el8.x86_64.rpm",
    }
    assert root.find("amdhip64") is None


def test_with_no_release_the_newest_is_announced_and_rhel8_stands_in_for_el8(cli, server):
    outcome = cli("fetch")

    assert "Taking ROCm 7.2.4, the newest" in outcome.err
    assert [path for path in server.requests if path.startswith("/amd")][:2] == [
        "/amd/rocm/el8/7.2.4/main/repodata/repomd.xml",
        "/amd/rocm/rhel8/7.2.4/main/repodata/repomd.xml",
    ]
    assert rocmbundle.resolve().release == (7, 2, 4)


def test_a_release_that_no_manifest_lists_works_and_so_do_versioned_package_names(cli, tmp_path):
    rpms = [
        replace(
            rpm,
            name=f"{rpm.name}6.2.7",
            members={k.replace("6.2.0/", "6.2.7/"): v for k, v in rpm.members.items()},
        )
        for rpm in tiny.rocm_packages("6.2.0")
    ]

    outcome = cli(
        "fetch", "--rocm", "6.2.7", "--mirror", mirror_of(rpms, tmp_path / "m", "rocm/el8/6.2.7/main")
    )

    assert outcome.status == 0
    assert rocmbundle.resolve(need=["amdhip64"]).release == (6, 2, 7)


def test_the_bitcode_is_found_without_the_amdgcn_link(tmp_path):
    rpms = tiny.rocm_packages("7.2.4")
    del next(rpm for rpm in rpms if rpm.name == "rocm-device-libs").members["opt/rocm-7.2.4/amdgcn"]

    root = rocmbundle.fetch(mirror=mirror_of(rpms, tmp_path / "m", "rocm/el8/7.2.4/main"))

    assert sorted(os.listdir(root.path / "amdgcn/bitcode")) == ["ockl.bc", "ocml.bc"]


def test_el9_takes_system_libraries_from_the_host(server, installed, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(installed / "usr/lib64"))

    root = rocmbundle.fetch(rocm="6.2", distro="EL9")

    assert not [path for path in server.requests if "almalinux" in path]
    assert (root.path / "share/libdrm/amdgpu.ids").read_bytes() == b"1.0.0\n"
    assert (
        run_python(f"import ctypes; result = ctypes.CDLL('{root.library('amdhip64')}').probe_amdhip64()")[0]
        == 1
    )


def test_the_default_destination_is_in_the_project_folder(project, monkeypatch):
    (project / "pyproject.toml").write_text('[tool.rocmbundle]\nrocm = "6.2"\n')
    (project / "src").mkdir()
    monkeypatch.chdir("src")

    assert rocmbundle.fetch().path == project / BUNDLE == rocmbundle.resolve(rocm="6.2.0").path


def test_a_second_fetch_uses_no_network_and_a_forced_one_downloads_no_package(cli, server):
    cli("fetch", "--rocm", "6.2")
    server.requests.clear()

    assert "already holds ROCm 6.2.0" in cli("fetch", "--rocm", "6.2.0").err
    assert server.requests == []
    assert "Fetched" in cli("fetch", "--rocm", "6.2", "--force").err
    assert {Path(path).name for path in server.requests} == {"repomd.xml"}


def test_another_release_or_other_components_replace_the_bundle_whole(project):
    rocmbundle.fetch(rocm="6.2")
    assert snapshot(rocmbundle.fetch(rocm="7.2.4").path) == snapshot(
        rocmbundle.fetch(rocm="7.2.4", dest="new").path
    )
    assert rocmbundle.fetch(rocm="7.2.4", component="hsa").find("ld.lld") is None
    assert os.listdir("third_party") == ["rocm"]


@pytest.mark.parametrize("lost", ["lib/libamdhip64.so.6", "lib/libhiprtc.so"])
def test_a_deleted_file_is_restored(lost):
    whole = snapshot(rocmbundle.fetch(rocm="6.2").path)
    (BUNDLE / lost).unlink()

    assert snapshot(rocmbundle.fetch(rocm="6.2").path) == whole


@pytest.mark.parametrize(
    ("is_bundle", "name", "text"),
    [
        (False, "notes.txt", "mine"),
        (False, "bundle.json", '{"name": "another tool\'s"}'),
        (True, "lib/mine/notes.txt", "mine"),
        (True, "include/hsa/hsa.h", "INT probe_hsa_runtime64(void);\n"),  # of the same size
    ],
)
def test_files_that_fetch_did_not_write_are_never_lost(cli, project, is_bundle, name, text):
    if is_bundle:
        cli("fetch", "--rocm", "6.2")
    (BUNDLE / name).parent.mkdir(parents=True, exist_ok=True)
    (BUNDLE / name).write_text(text)
    before = snapshot(project)

    outcome = cli("fetch", "--rocm", "7.2.4", "--force")

    assert outcome.status == 1
    assert name in outcome.err
    assert snapshot(project) == before


def test_a_file_that_appears_during_the_download_is_kept(cli, server):
    def plant(handler):
        BUNDLE.mkdir(parents=True, exist_ok=True)
        (BUNDLE / "late.txt").write_text("mine")

    server.intercept = plant

    assert "late.txt" in cli("fetch", "--rocm", "6.2").err
    assert snapshot(Path("third_party")) == {"rocm": True, "rocm/late.txt": b"mine"}


def test_a_destination_that_is_a_link_stays_one_and_a_file_is_refused(cli, tmp_path):
    (tmp_path / "real").mkdir()
    Path("link").symlink_to(tmp_path / "real")
    Path("file").write_text("mine")

    assert cli("fetch", "--rocm", "6.2", "--dest", "link/").status == 0
    assert Path("link").is_symlink()
    assert (tmp_path / "real/bundle.json").is_file()
    assert "is not a folder" in cli("fetch", "--rocm", "6.2", "--dest", "file").err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--rocm", "5.4"], 2, "nearest known release is 5.4.2"),
        (["--rocm", "8.0"], 2, "nearest known release is 7.14"),
        (["--rocm", "7.12"], 2, "nearest known release is 7.14"),
        (["--rocm", "7.14", "--distro", "focal"], 2, "no focal build of ROCm 7.14"),
        (["--rocm", "7.2.4", "--distro", "el7"], 1, "not known to have built it for el7"),
        (["--key", "nowhere"], 2, "--key nowhere: No such file"),
        (["--key", __file__], 2, "holds no OpenPGP public key"),
        (["--rocm", "6.2.9"], 1, "nearest known release is 6.2.4"),
        (["--rocm", "latest"], 2, "'latest' is not a ROCm release"),
        (["--rocm", "6.3"], 1, "rocm/rhel8/6.3/main/repodata/repomd.xml does not exist"),
        (["--component", "hip,heders"], 2, "Did you mean 'headers'?"),
        (["--distro", "rhel8"], 2, "Did you mean 'el8'?"),
        (["--mirror", "nowhere"], 2, "--mirror nowhere is not a folder"),
        (["--rocm", ""], 2, "--rocm: expected a value"),
        (["--dest", "."], 1, "holds the current folder"),
        (["--os-mirror", "."], 1, "found no repository of AlmaLinux 8"),
    ],
)
def test_bad_arguments_get_a_clear_error_and_write_nothing(cli, project, arguments, status, words):
    outcome = cli("fetch", *arguments)

    assert (outcome.status, outcome.out) == (status, "")
    assert words in outcome.err.partition("error: ")[2]
    assert snapshot(project) == {}


def test_every_library_that_nothing_provides_is_named_with_who_needs_it(cli, project, tmp_path):
    packages = tiny.system_packages()
    del packages["numactl-libs"], packages["xz-libs"]
    layout.write_almalinux(tmp_path / "alma", packages)

    outcome = cli("fetch", "--rocm", "6.2", "--os-mirror", tmp_path / "alma")

    assert outcome.status == 1
    assert "libnuma.so.1, needed by libamdhip64.so.6, libhsa-runtime64.so.1: in no package" in outcome.err
    assert "liblzma.so.5, needed by libxml2.so.2: in no package" in outcome.err
    assert snapshot(project) == {}


def test_a_system_library_without_a_needed_symbol_version_is_refused(cli, tmp_path):
    (tmp_path / "versions").write_text("libnuma_1.1 { global: *; };")
    old = library_calling(name="libnuma.so.1", flags=[f"-Wl,--version-script,{tmp_path}/versions"])
    packages = tiny.system_packages()
    packages["numactl-libs"].members["usr/lib64/libnuma.so.1.0.0"] = old
    layout.write_almalinux(tmp_path / "alma", packages)

    assert "lacks the symbol version libnuma_1.2" in cli("fetch", "--os-mirror", tmp_path / "alma").err


@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("comgr", "has no package named comgr"),
        (
            "rocprofiler-register",
            "librocprofiler-register.so.0, needed by libamdhip64.so.6, libhsa-runtime64.so.1",
        ),
    ],
)
def test_a_missing_package_is_named_and_no_decoy_takes_its_place(cli, tmp_path, package, words):
    rpms = layout.with_decoys(layout.BUILDS["6.2.0"], tiny.rocm_packages("6.2.0"))
    mirror = mirror_of([rpm for rpm in rpms if rpm.name != package], tmp_path / "m")

    assert words in cli("fetch", "--rocm", "6.2", "--mirror", mirror).err


def test_a_link_is_followed_inside_its_package_and_refused_when_it_leads_out(cli, tmp_path):
    (tmp_path / "secret.h").write_text("secret")

    def fetch_with(target):
        rpms = tiny.rocm_packages("6.2.0")
        package_named(rpms, "hip-devel").members["opt/rocm-6.2.0/include/hip/link.h"] = Link(target)
        return cli("fetch", "--rocm", "6.2", "--mirror", mirror_of(rpms, tmp_path / "m"))

    for target in (f"{tmp_path}/secret.h", f"{'../' * 20}{tmp_path}/secret.h"):
        assert "would leave the destination" in fetch_with(target).err
        assert not BUNDLE.exists()
    assert fetch_with("/opt/rocm-6.2.0/include/hip/hip_runtime.h").status == 0
    assert (BUNDLE / "include/hip/link.h").read_bytes() == (BUNDLE / "include/hip/hip_runtime.h").read_bytes()


def test_a_lost_execute_bit_is_restored_and_an_edit_that_keeps_the_size_is_noticed(cli):
    root = rocmbundle.fetch(rocm="6.2")
    linker, header = root.tool("ld.lld"), root.header("hsa/hsa.h")
    linker.chmod(0o644)

    assert cli("fetch", "--rocm", "6.2").status == 0
    assert os.access(linker, os.X_OK)
    later = (time.time() + 1,) * 2
    os.utime(header, later)
    assert "already holds" in cli("fetch", "--rocm", "6.2").err
    header.write_bytes(header.read_bytes().upper())
    os.utime(header, later)
    assert "hsa.h (changed since it was fetched)" in cli("fetch", "--rocm", "6.2").err

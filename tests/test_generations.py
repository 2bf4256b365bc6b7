"""Each of AMD's builds and servers, and the compiler."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    LOADING_INIT,
    install,
    library_calling,
    make_wheel,
    members_of,
    mirror_of,
    newly_mapped,
    run_python,
    snapshot,
)
from standin import amdrocm, layout, tiny

PROBE = (
    "import ctypes; names = 'hiprtc', 'amdhip64'\n"
    "result = [ctypes.CDLL(f'{}/lib/lib{{name}}.so')[f'probe_{{name}}']() for name in names]"
)


def without_description(root):
    return {name: data for name, data in snapshot(root.path).items() if name != "bundle.json"}


@pytest.mark.parametrize(
    ("distro", "path"),
    [
        ("el7", "yum/6.2/main/rocm-llvm-18.0.0.24292.60200-66.el7.x86_64.rpm"),
        ("el9", "el9/6.2/main/rocm-llvm-18.0.0.24292.60200-66.el9.x86_64.rpm"),
        ("focal", "apt/6.2/pool/main/r/rocm-llvm/rocm-llvm_18.0.0.24292.60200-66~20.04_amd64.deb"),
        ("jammy", "apt/6.2/pool/main/r/rocm-llvm/rocm-llvm_18.0.0.24292.60200-66~22.04_amd64.deb"),
        ("noble", "apt/6.2/pool/main/r/rocm-llvm/rocm-llvm_18.0.0.24292.60200-66~24.04_amd64.deb"),
    ],
)
def test_the_same_binaries_give_the_same_bundle_in_any_packaging(server, distro, path):
    options = {"rocm": "6.2", "component": "compiler", "os_libs": "repo"}

    root = rocmbundle.fetch(distro=distro, **options)

    assert f"/amd/rocm/{path}" in server.requests
    assert without_description(root) == without_description(rocmbundle.fetch(dest="el8", **options))


@pytest.mark.parametrize(
    ("release", "distro", "path"),
    [
        ("7.14", "el8", "packages-multi-arch/rhel8/x86_64/amdrocm-llvm7.14-7.14.0-3.x86_64.rpm"),
        ("10.2", "el8", "core/packages/rhel8/x86_64/amdrocm-llvm10.2-10.2.0-2.x86_64.rpm"),
        ("10.2.1", "noble", "core/packages/ubuntu2404/pool/main/amdrocm-llvm10.2_10.2.1-1_amd64.deb"),
    ],
)
def test_an_amdrocm_bundle_runs_on_its_shared_llvm_and_its_own_system_libraries(
    server, tmp_path, release, distro, path
):
    moved = tmp_path / "moved"
    rocmbundle.fetch(rocm=release, distro=distro).path.rename(moved)
    shutil.rmtree(tmp_path / "cache")

    result, mapped = run_python(PROBE.format(moved))

    assert result == [1, 1]
    assert {each.parent for each in newly_mapped(mapped) if each.name != "libdl.so.2"} == {moved / "lib"}
    assert subprocess.check_output([moved / "llvm/bin/ld.lld"], env={}) == b"tiny LLD\n"
    assert (moved / "include/hip/hip_runtime.h").read_text() == str(rocmbundle.Release.parse(release).exact())
    assert (moved / ".kpack/hip_gfx942.kpack").read_bytes() == b"kernels"
    assert (moved / "amdgcn/bitcode/ocml.bc").is_file()
    assert len(list(moved.glob("share/doc/*/LICENSE.md"))) == 5
    assert f"/amd/rocm/{path}" in server.requests
    assert not [each for each in server.requests if "almalinux" in each or "llvm-dev" in each]


def test_an_amdrocm_release_goes_into_a_wheel(installed, tmp_path):
    library = library_calling(installed / "opt/rocm-7.2.4/lib/libamdhip64.so.7")
    wheel = make_wheel(tmp_path / "dist", {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": library})

    direct = rocmbundle.vendor(wheel, rocm="7.14", wheel_dir="direct")
    rocmbundle.fetch(rocm="7.14")

    assert "demo/third_party/rocm/.kpack/hip_gfx942.kpack" in members_of(direct)
    assert members_of(rocmbundle.vendor(wheel)) == members_of(direct)
    site = install(direct, tmp_path / "site")
    assert run_python("import demo; result = demo.library.probe__ext()", site=site)[0] == 1


@pytest.mark.parametrize(
    ("release", "base"), [("7.15.0", "packages-multi-arch"), ("11.0.2", "core/packages")]
)
def test_an_unheard_of_release_of_a_known_generation_works(cli, tmp_path, release, base):
    amdrocm.publish(tmp_path / "m/rocm" / base, tiny.amdrocm_packages(release, 1))

    assert cli("fetch", "--rocm", release, "--mirror", tmp_path / "m").status == 0
    assert str(rocmbundle.resolve(need=["amdhip64"]).release) == release


def test_another_patch_release_is_offered_and_never_taken_silently(cli):
    assert "It has them for 10.2.0, 10.2.1: pass that to --rocm" in cli("fetch", "--rocm", "10.2.5").err
    assert "nearest known release is 10.2" in cli("fetch", "--rocm", "10.3").err.partition("error:")[2]


def test_the_default_release_is_the_newest_that_has_the_build(cli):
    assert "Taking ROCm 6.3.4" in cli("fetch", "--distro", "focal").err


@pytest.mark.parametrize(
    ("release", "llvm"), [("5.4.2", "llvm"), ("6.2.0", "lib/llvm"), ("7.2.4", "lib/llvm")]
)
def test_the_compiler_keeps_its_real_path_and_runs_when_moved(tmp_path, release, llvm):
    build = layout.BUILDS[release]
    rpms = tiny.rocm_packages(release)
    mirror = mirror_of(rpms, tmp_path / "m", f"rocm/el8/{release.removesuffix('.0')}/main")
    moved = tmp_path / "moved"
    rocmbundle.fetch(rocm=release, component="compiler", mirror=mirror).path.rename(moved)
    shutil.rmtree(tmp_path / "cache")
    clang = f"clang-{build.llvm.partition('.')[0]}"

    assert subprocess.check_output([moved / "bin/hipcc"], env={"PATH": os.defpath}) == b"tiny CLANG\n"
    assert subprocess.check_output([moved / "bin/amdclang++"], env={}) == b"amdllvm\n"
    assert (moved / "llvm/bin/clang++").resolve() == moved / llvm / "bin" / clang
    assert (moved / llvm / "bin/lld").resolve() == moved / "llvm/bin/ld.lld"
    named_by_cmake = (moved / "lib/cmake/hip/hip-targets.cmake").read_text().strip()
    assert (moved / named_by_cmake).resolve() == moved / f"lib/libamdhip64.so.{build.major}"
    assert list(moved.glob("llvm/lib/clang/*/include/stddef.h"))
    assert not list(moved.rglob("opt"))
    assert not os.access(moved / "lib/cmake/hip/hip-targets.cmake", os.X_OK)
    assert all(path.resolve().is_relative_to(moved) and path.exists() for path in moved.rglob("*"))


def test_a_bundle_with_a_compiler_is_recognised_and_replaced(cli):
    cli("fetch", "--component", "compiler")

    assert "already holds" in cli("fetch", "--component", "compiler").err
    assert rocmbundle.fetch().find("hipcc") is None


def test_the_compiler_never_goes_into_a_wheel(installed, tmp_path):
    library = library_calling(installed / "opt/rocm-6.2.0/lib/libamdhip64.so.6")
    wheel = make_wheel(tmp_path / "dist", {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": library})
    plain = members_of(rocmbundle.vendor(wheel, rocm="6.2", wheel_dir="plain"))
    Path("pyproject.toml").write_text('[tool.rocmbundle]\nrocm = "6.2"\ncomponent = ["hip", "compiler"]\n')
    rocmbundle.fetch()

    assert members_of(rocmbundle.vendor(wheel)) == plain
    assert json.loads(plain["demo/third_party/rocm/bundle.json"])["components"] == ["hip", "hsa"]

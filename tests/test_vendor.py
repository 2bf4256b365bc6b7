"""Which ROCm goes into a wheel, and that it loads from there."""

import os
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    BUNDLE,
    CALL_EXTENSION,
    LOADING_INIT,
    description_in,
    dynamic_entries,
    install,
    library_calling,
    make_wheel,
    members_of,
    newly_mapped,
    run_python,
)
from standin.compiler import compile_c


def test_the_installed_wheel_loads_everything_from_itself(vendored_site, package, installed):
    site = vendored_site(package)
    decoys = {"LD_LIBRARY_PATH": f"{installed}/opt/rocm-6.2.0/lib:{installed}/usr/lib64"}

    result, mapped = run_python(CALL_EXTENSION, site=site, env=decoys)

    assert result == 1
    assert {path.parent for path in newly_mapped(mapped) if path.name != "libdl.so.2"} == {
        *(site / "demo", site / BUNDLE / "lib")
    }
    assert dynamic_entries(site / "demo/_ext.so")["rpath"] == ["$ORIGIN/third_party/rocm/lib"]
    assert b"/build/machine" not in (site / "demo/_ext.so").read_bytes()


def test_bare_names_forward_to_the_one_real_library(vendored_site, installed):
    extension = library_calling(installed / "opt/rocm-6.2.0/lib/libhiprtc.so.6")
    site = vendored_site({"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension})

    result, mapped = run_python(CALL_EXTENSION, site=site)

    assert result == 1
    assert {"libamdhip64.so", "libamdhip64.so.6"} <= {path.name for path in mapped}
    assert (site / BUNDLE / "lib/libamdhip64.so").stat().st_size < 1024


def test_an_installed_root_serves_when_the_bundle_does_not_fit(wheel, installed, tmp_path, monkeypatch):
    rocmbundle.fetch(rocm="7.2.4")
    monkeypatch.setenv("ROCM_PATH", str(installed / "opt/rocm-6.2.0"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(installed / "usr/lib64"))

    output = rocmbundle.vendor(wheel)

    assert [description_in(output)[key] for key in ("release", "distro", "os_libs")] == [
        "6.2.0",
        None,
        "host",
    ]
    assert run_python(CALL_EXTENSION, site=install(output, tmp_path / "site"))[0] == 1
    assert not [name for name, data in members_of(output).items() if bytes(installed) in data]


def test_an_installed_root_can_take_system_libraries_from_the_repository(wheel, installed, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(installed / "opt/rocm-6.2.0"))

    packages = description_in(rocmbundle.vendor(wheel, os_libs="repo"))["packages"]

    assert {package["repository"] for package in packages} == {"os"}


def test_an_explicit_distro_passes_over_an_installed_root(wheel, installed, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(installed / "opt/rocm-6.2.0"))

    assert description_in(rocmbundle.vendor(wheel, rocm="6.2", distro="el8"))["distro"] == "el8"


def test_with_no_release_given_the_newest_with_the_wheels_soname_is_downloaded(
    cli, wheel, installed, tmp_path
):
    extension = library_calling(installed / "opt/rocm-7.2.4/lib/libamdhip64.so.7")
    newest = make_wheel(tmp_path, {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension})

    assert "Downloading ROCm 6.4.3, the newest that suits" in cli("vendor", wheel).err
    site = install(rocmbundle.vendor(newest), tmp_path / "site")
    assert (site / BUNDLE / "lib/libamd_comgr.so.3").is_file()
    assert run_python(CALL_EXTENSION, site=site)[0] == 1


def test_a_release_without_the_wheels_soname_is_refused(cli, wheel):
    assert "ROCm 7.2.4 lack libamdhip64.so.6" in cli("vendor", wheel, "--rocm", "7.2.4").err


def test_a_rocm_without_the_wheels_symbol_version_does_not_fit(cli, tmp_path, bundle):
    (tmp_path / "versions").write_text("hip_6.4 { global: *; };")
    flags = [f"-Wl,--version-script,{tmp_path}/versions"]
    newer = compile_c(tmp_path / "libamdhip64.so.6", "int probe_amdhip64(void) { return 1; }", flags=flags)
    wheel = make_wheel(tmp_path, {"demo/__init__.py": b"", "demo/_ext.so": library_calling(newer)})

    outcome = cli("vendor", wheel, "--rocm", "6.2")

    assert "third_party/rocm: its libamdhip64.so.6 lacks hip_6.4, which demo/_ext.so needs" in outcome.err
    assert "error: ROCm 6.2.0 is too old for the wheel" in outcome.err


def test_a_forced_root_that_does_not_fit_is_an_error_not_a_download(cli, wheel, installed, monkeypatch):
    monkeypatch.setenv("ROCMBUNDLE_ROOT", str(installed / "opt/rocm-7.2.4"))

    outcome = cli("vendor", wheel, "--rocm", "6.2")

    assert outcome.status == 1
    assert "Downloading" not in outcome.err


def test_a_bundle_that_lost_a_file_is_not_vendored(cli, wheel, bundle):
    (bundle.path / "lib/libhiprtc.so.6").unlink()

    assert "lost or changed these files:\n  lib/libhiprtc.so.6" in cli("vendor", wheel).err


def test_a_bundle_with_a_flipped_bit_is_not_vendored(cli, wheel, bundle):
    data = bytearray(bundle.library("amd_comgr").read_bytes())
    data[4100] ^= 1
    bundle.library("amd_comgr").write_bytes(data)

    assert "lost or changed these files:\n  lib/libamd_comgr.so.2" in cli("vendor", wheel).err
    assert os.listdir("wheelhouse") == []


def test_a_download_keeps_to_the_release_of_a_bundle_that_lacks_a_component(tmp_path):
    rocmbundle.fetch(rocm="6.2", component="lld")

    output = rocmbundle.vendor(make_wheel(tmp_path, {"demo/__init__.py": b""}))

    assert description_in(output)["release"] == "6.2.0"


def test_several_wheels_give_several_results_unless_those_would_collide(
    cli, wheel, package, tmp_path, bundle
):
    twin, other = (
        make_wheel(tmp_path, package, tag=f"{python}-abi3-linux_x86_64") for python in ("cp310", "cp312")
    )

    assert "could overwrite each other" in cli("vendor", wheel, twin).err
    assert cli("vendor", wheel, other).out.split() == sorted(map(str, Path("wheelhouse").iterdir()))
    assert len(os.listdir("wheelhouse")) == 2


ALL = ["hip", "hsa", "lld", "headers", "device-libs"]


@pytest.mark.parametrize(
    ("links", "details", "arguments", "expected"),
    [
        ("libamdhip64.so.6", {}, [], ["hip", "hsa"]),
        ("libhsa-runtime64.so.1", {}, [], ["hsa"]),
        ("libamdhip64.so.6", {}, ["--component", "lld"], ["hip", "hsa", "lld"]),
        ("libamdhip64.so.6", {"requires": ["Triton>=3; os_name == 'posix'"]}, [], ALL),
        ("libamdhip64.so.6", {"requires": ["tritonclient"]}, [], ["hip", "hsa"]),
        ("libamdhip64.so.6", {"name": "pytorch_triton_rocm"}, [], ALL),
        (None, {}, [], ALL),
        (None, {}, ["--component", "lld"], ["lld"]),
    ],
)
def test_which_components_go_in(cli, tmp_path, bundle, hip, links, details, arguments, expected):
    extension = library_calling(*([hip.with_name(links)] if links else []))
    wheel = make_wheel(tmp_path, {"demo/__init__.py": b"", "demo/_ext.so": extension}, **details)

    outcome = cli("vendor", wheel, *arguments)

    assert description_in(outcome.out.strip())["components"] == expected
    assert ("Leaving out" in outcome.err) == (expected != ALL and not arguments)


def test_a_download_names_only_the_places_that_were_not_simply_empty(cli, wheel, monkeypatch):
    assert "This machine has no ROCm.\nDownloading" in cli("vendor", wheel, "--rocm", "6.2").err
    monkeypatch.setenv("ROCM_PATH", "/gone")

    assert (
        "fits:\n  $ROCM_PATH ('/gone'): does not exist\nDownloading"
        in cli("vendor", wheel, "--rocm", "6.2").err
    )

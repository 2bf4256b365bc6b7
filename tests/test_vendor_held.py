"""Wheels that hold ROCm already."""

import os
import shutil

import pytest

import rocmbundle
from helpers import (
    BUNDLE,
    CALL_EXTENSION,
    LOADING_INIT,
    audited_tag,
    auditwheel_repair,
    description_in,
    install,
    library_calling,
    make_wheel,
    members_of,
    newly_mapped,
    run_python,
    snapshot,
)
from standin.compiler import compile_c


@pytest.fixture
def libraries(installed):
    return f"{installed}/opt/rocm-6.2.0/lib:{installed}/usr/lib64"


@pytest.fixture
def wheel(tmp_path, hip, installed):
    """It links to HIP, to a library of its own, and to one that ROCm needs too."""
    mine = compile_c(tmp_path / "libmine.so.1", "int probe_mine(void) { return 1; }")
    numa = installed / "usr/lib64/libnuma.so.1"
    extension = library_calling(hip, mine, numa, flags=[f"-Wl,-rpath,{tmp_path}:{numa.parent}"])
    return make_wheel(tmp_path / "dist", {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension})


def loaded_by(wheel, tmp_path):
    """The names of the libraries that it loads, all from itself."""
    site = install(wheel, tmp_path / "site")
    result, mapped = run_python(CALL_EXTENSION, site=site)
    mapped = [path for path in newly_mapped(mapped) if path.name != "libdl.so.2"]
    assert (result, [path for path in mapped if not path.is_relative_to(site)]) == (1, [])
    return [str(path.relative_to(site)) for path in mapped]


@pytest.mark.parametrize(
    "options", [{}, {"zip_compression_level": 0}, {"plat": "manylinux_2_36", "component": "lld"}], ids=str
)
def test_vendoring_twice_changes_nothing_and_needs_no_rocm(wheel, bundle, options):
    output = rocmbundle.vendor(wheel, **options)
    first = output.read_bytes()
    shutil.rmtree(bundle.path)
    os.environ["ROCMBUNDLE_ROOT"] = "/none"

    assert rocmbundle.vendor(output, wheel_dir="again", **options).read_bytes() == first
    assert snapshot(rocmbundle.vendor(output, **options).parent) == {output.name: first}


def test_asking_for_more_gives_what_asking_at_once_would(cli, wheel, bundle):
    once = members_of(rocmbundle.vendor(wheel, wheel_dir="once", component="lld,headers"))

    outcome = cli(
        "vendor", rocmbundle.vendor(wheel, component="headers"), "-w", "twice", "--component", "lld"
    )

    assert "Replacing the ROCm in demo/third_party/rocm/, which lacks lld" in outcome.err
    assert members_of(outcome.out.strip()) == once


def test_a_bundle_can_move_to_another_package(tmp_path, package, bundle):
    first = rocmbundle.vendor(make_wheel(tmp_path, {**package, "other/__init__.py": b""}))

    output = rocmbundle.vendor(first, wheel_dir="again", package="other")

    assert "other/third_party/rocm/lib/libamdhip64.so.6" in loaded_by(output, tmp_path)
    assert not [name for name in members_of(output) if name.startswith(BUNDLE)]


@pytest.mark.parametrize("place", [BUNDLE, "third_party/rocm"])
def test_a_fetched_bundle_that_the_build_has_packed_is_made_fit_for_a_wheel(
    cli, tmp_path, package, bundle, place
):
    packed = {
        f"{place}/{path.relative_to(bundle.path)}": path.read_bytes()
        for path in bundle.path.rglob("*")
        if path.is_file()
    }

    output = rocmbundle.vendor(make_wheel(tmp_path, {**package, **packed}))

    direct = rocmbundle.vendor(
        make_wheel(tmp_path, package), wheel_dir="b", component="lld,headers,device-libs"
    )
    assert members_of(output) == members_of(direct)
    with_stranger = make_wheel(tmp_path, {**package, **packed, f"{place}/mine.txt": b""})
    assert "files of its own where ROCm would go:\n  mine.txt" in cli("vendor", with_stranger).err


def test_what_auditwheel_did_to_rocm_is_undone(wheel, libraries, tmp_path):
    repaired = auditwheel_repair(wheel, "repaired", LD_LIBRARY_PATH=libraries)
    assert [name for name in members_of(repaired) if name.startswith("demo.libs/libamdhip64-")]

    output = rocmbundle.vendor(repaired)

    assert description_in(output)["release"] == "6.2.0", "which only the name of the copy tells"
    assert f"{BUNDLE}/lib/libamdhip64.so.6" in loaded_by(output, tmp_path)
    grafts = [name.partition("-")[0] for name in members_of(output) if name.startswith("demo.libs/")]
    assert grafts == ["demo.libs/libmine", "demo.libs/libnuma"]
    assert audited_tag(output) in output.name


def test_a_wheel_that_auditwheel_has_repaired_but_for_rocm_keeps_its_grafts(wheel, bundle, tmp_path):
    repaired = auditwheel_repair(wheel, "repaired", "--exclude", "libamdhip64*")
    grafts = {name: data for name, data in members_of(repaired).items() if name.startswith("demo.libs/lib")}

    output = rocmbundle.vendor(repaired)

    assert grafts.items() <= members_of(output).items()
    assert {*grafts, f"{BUNDLE}/lib/libamdhip64.so.6"} <= set(loaded_by(output, tmp_path))


@pytest.fixture
def staged(package, hip):
    """As the scripts of Triton and PyTorch leave it: under bare names."""
    names = ["libamdhip64", "libamd_comgr", "libhsa-runtime64", "librocprofiler-register"]
    return {**package, **{f"demo/lib/{name}.so": hip.with_name(f"{name}.so").read_bytes() for name in names}}


def test_a_rocm_that_the_build_has_put_in_stays_and_gets_its_system_libraries(
    cli, staged, libraries, tmp_path
):
    os.environ["LD_LIBRARY_PATH"] = libraries

    outcome = cli("vendor", make_wheel(tmp_path, staged))

    assert "Keeping the ROCm in demo/lib" in outcome.err
    assert [name for name in loaded_by(outcome.out.strip(), tmp_path) if "hip" in name] == [
        "demo/lib/libamdhip64.so"
    ]
    assert not [name for name in members_of(outcome.out.strip()) if "third_party" in name]


@pytest.mark.parametrize(
    ("gone", "arguments", "words"),
    [
        ("libamd_comgr", [], "lacks amd_comgr"),
        ("librocprofiler-register", [], "lacks librocprofiler-register.so.0"),
        (None, ["--component", "lld"], "lacks ld.lld"),
        (None, ["--locked"], "cannot vouch"),
    ],
)
def test_part_of_a_rocm_is_never_filled_up_from_another(
    cli, staged, libraries, tmp_path, gone, arguments, words
):
    os.environ["LD_LIBRARY_PATH"] = libraries
    staged.pop(f"demo/lib/{gone}.so", None)

    outcome = cli("vendor", make_wheel(tmp_path, staged), *arguments)

    assert (outcome.status, words in outcome.err) == (1, True)


def test_a_rocm_of_its_own_beside_one_of_auditwheels_is_refused(cli, staged, tmp_path):
    renamed = "libamdhip64-0a1b2c3d.so.6"
    wheel = make_wheel(tmp_path, {**staged, f"demo.libs/{renamed}": library_calling(name=renamed)})

    assert "and one of auditwheel's" in cli("vendor", wheel).err


def test_our_output_keeps_its_bundle_under_a_lock(cli, wheel):
    rocmbundle.lock(rocm="6.2")

    assert "Keeping the ROCm" in cli("vendor", rocmbundle.vendor(wheel), "-w", "again").err

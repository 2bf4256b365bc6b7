"""The libraries that a wheel's binaries need, other than ROCm's."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    BUNDLE,
    CALL_EXTENSION,
    LOADING_INIT,
    dynamic_entries,
    install,
    library_calling,
    make_wheel,
    members_of,
    run_python,
)
from standin.compiler import compile_c


def test_other_libraries_are_grafted_and_may_link_to_rocm_themselves(vendored_site, hip, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "libdeep.so.1").write_bytes(library_calling(hip, name="libdeep.so.1"))
    (outside / "libmine.so.2").write_bytes(library_calling(outside / "libdeep.so.1", name="libmine.so.2"))
    python = compile_c(outside / "libpython3.99.so.1.0", "")
    # Only a DT_RPATH serves the libraries that it leads to as well.
    extension = library_calling(
        outside / "libmine.so.2", flags=[python, f"-Wl,--disable-new-dtags,-rpath,{outside}"]
    )

    site = vendored_site({"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension})
    shutil.rmtree(outside)

    assert sorted(path.name.partition("-")[0] for path in (site / "demo.libs").iterdir()) == [
        "libdeep",
        "libmine",
    ]
    assert run_python(CALL_EXTENSION, site=site)[0] == 1


@pytest.mark.parametrize("search_path", ["$ORIGIN/lib", "${ORIGIN}/../demo/lib", "/build/tree/lib"])
def test_the_wheels_own_libraries_stay_reachable(vendored_site, hip, tmp_path, search_path):
    (tmp_path / "libown.so").write_bytes(own := library_calling(hip, name="libown.so"))
    extension = library_calling(tmp_path / "libown.so", hip, flags=[f"-Wl,-rpath,{search_path}"])

    site = vendored_site(
        {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension, "demo/lib/libown.so": own}
    )

    assert run_python(CALL_EXTENSION, site=site)[0] == 1


def test_each_extension_gets_its_own_of_two_libraries_with_one_soname(cli, vendored_site, hip, tmp_path):
    files = {"demo/__init__.py": b""}
    for number in (1, 2):
        core = compile_c(tmp_path / f"{number}/libcore.so.1", f"int which(void) {{ return {number}; }}")
        files[f"demo/gpu{number}/lib/libcore.so.1.2.3"] = core.read_bytes()
        files[f"demo/gpu{number}/e.so"] = library_calling(hip, flags=[core, f"-Wl,-rpath,{core.parent}"])
    undecided = make_wheel(tmp_path / "undecided", {**files, "demo/e.so": files["demo/gpu1/e.so"]})

    assert "demo/e.so needs libcore.so.1, which could be demo/gpu1/" in cli("vendor", undecided).err
    site = vendored_site(files)
    for number in (1, 2):
        code = f"import ctypes; result = ctypes.CDLL('{site}/demo/gpu{number}/e.so').which()"
        assert run_python(code)[0] == number


def test_a_member_never_stands_for_the_outside_library_of_its_own_name(vendored_site, hip, tmp_path):
    outside = compile_c(tmp_path / "libfoo.so", "int probe_foo(void) { return 1; }")
    wrapper = library_calling(outside, hip, flags=[f"-Wl,-rpath,{tmp_path}"])

    site = vendored_site({"demo/__init__.py": b"", "demo/libfoo.so": wrapper})

    assert run_python(f"import ctypes; result = ctypes.CDLL('{site}/demo/libfoo.so').probe__ext()")[0] == 1


def test_missing_libraries_are_all_named_and_can_be_excluded(cli, tmp_path, hip, bundle):
    torch, graphs = (compile_c(tmp_path / name, "") for name in ("libtorch_hip.so", "libmigraphx.so.4"))
    files = {
        "demo/__init__.py": b"",
        "demo/a.so": library_calling(
            hip, flags=[torch, graphs, "-Wl,-rpath,$ORIGIN/../torch/lib:$ORIGIN/../../..:/opt/rocm/lib"]
        ),
        "demo/b.so": library_calling(flags=[torch]),
    }
    wheel = make_wheel(tmp_path, files)

    refused = cli("vendor", wheel)
    assert refused.status == 1
    assert "libtorch_hip.so, needed by demo/a.so, demo/b.so: not on this machine" in refused.err
    assert "libmigraphx.so.4, needed by demo/a.so: a ROCm library that rocmbundle cannot" in refused.err
    assert not Path("wheelhouse").exists()

    excluded = cli("vendor", wheel, "--exclude", "libtorch*", "--exclude", "libmigraphx.so,libtypo.so")
    assert excluded.err.count("matches no library") == 1
    entries = dynamic_entries(install(excluded.out.strip(), tmp_path / "site") / "demo/a.so")
    assert entries["rpath"] == ["$ORIGIN/third_party/rocm/lib:$ORIGIN/../torch/lib:$ORIGIN/../../.."]
    assert "demo/a.so no longer searches /opt/rocm/lib" in excluded.err
    assert {"libtorch_hip.so", "libmigraphx.so.4"} <= set(entries["needed"])


def test_hip_cannot_be_both_excluded_and_bundled(cli, wheel, bundle):
    assert cli("vendor", wheel, "--exclude", "libamdhip64*").status == 2
    assert cli("vendor", wheel, "--exclude", "libamdhip64*", "--component", "lld").status == 0


@pytest.fixture
def outside(tmp_path):
    """A library of the build machine, with symbols and debug information."""
    source = "static int hidden_helper(void) { return 1; } int probe_mine(void) { return hidden_helper(); }"
    return compile_c(tmp_path / "prefix/lib/libmine.so.2", source, flags=["-g", "-O0"])


@pytest.fixture
def needy(tmp_path, hip, outside):
    extension = library_calling(hip, outside, flags=["-g"])
    return make_wheel(tmp_path, {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension})


def grafts_of(wheel, folder="demo.libs"):
    return sorted(Path(name).name for name in members_of(wheel) if Path(name).parent == Path(folder))


def test_libraries_are_sought_where_auditwheel_seeks_them(cli, needy, outside, bundle, tmp_path):
    assert cli("vendor", needy).status == 1
    assert grafts_of(cli("vendor", needy, "--ldpaths", f"/none:{outside.parent}").out.strip())
    os.environ["AUDITWHEEL_LD_LIBRARY_PATH"] = str(outside.parent)
    assert cli("vendor", needy, "--ldpaths", "/none").status == 1

    output = rocmbundle.vendor(needy, lib_sdir="/.libs")

    assert grafts_of(output, "demo/.libs") == [
        f"libmine-{hashlib.sha256(outside.read_bytes()).hexdigest()[:8]}.so.2"
    ]
    assert run_python(CALL_EXTENSION, site=install(output, tmp_path / "site"))[0] == 1


def test_a_library_can_be_excluded_by_its_path(cli, needy, outside, bundle):
    os.environ["LD_LIBRARY_PATH"] = str(outside.parent)

    outcome = cli("vendor", needy, "--exclude", "*/prefix/*")

    assert (grafts_of(outcome.out.strip()), "warning" in outcome.err) == ([], False)


def test_strip_takes_the_wheels_binaries_and_the_grafts_but_not_rocm(needy, outside, bundle, tmp_path):
    os.environ["LD_LIBRARY_PATH"] = str(outside.parent)
    plain = members_of(rocmbundle.vendor(needy, wheel_dir="plain"))

    output = rocmbundle.vendor(needy, strip=True)

    stripped = members_of(output)
    own = ["demo/_ext.so", f"demo.libs/{grafts_of(output)[0]}"]
    assert [(b".debug_info" in plain[name], b".debug_info" in stripped[name]) for name in own] == [
        (True, False)
    ] * 2
    assert all(stripped[name] == plain[name] for name in plain if name.startswith(BUNDLE))
    assert run_python(CALL_EXTENSION, site=install(output, tmp_path / "site"))[0] == 1
    assert rocmbundle.vendor(output, wheel_dir="again", strip=True).read_bytes() == output.read_bytes()


def test_no_path_of_the_build_machine_stays_in_a_binary(vendored_site, package, tmp_path):
    (tmp_path / "a.c").write_text("int probe_nameless(void) { return 1; }")
    nameless = tmp_path / "libnameless.so"  # with no SONAME, so its whole path is what is needed
    subprocess.run(["cc", "-shared", tmp_path / "a.c", "-o", nameless], check=True)
    files = {
        "demo/_ext.so": library_calling(nameless),
        "demo/idle.so": library_calling(flags=[f"-Wl,-rpath,{tmp_path}"]),
    }
    assert all(bytes(tmp_path) in data for data in files.values())

    site = vendored_site({**package, **files})

    assert [path for path in site.rglob("*") if path.is_file() and bytes(tmp_path) in path.read_bytes()] == []
    assert run_python(CALL_EXTENSION, site=site)[0] == 1


def test_a_library_under_amds_eula_never_goes_in(cli, wheel, installed, tmp_path):
    root = shutil.copytree(installed / "opt/rocm-6.2.0", tmp_path / "rocm", symlinks=True)
    secret = compile_c(root / "lib/libhsa-amd-aqlprofile64.so.1", "")
    (root / "share/doc/hsa-amd-aqlprofile").mkdir()
    (root / "share/doc/hsa-amd-aqlprofile/EULA").write_text("not to be passed on")
    os.environ.update(ROCM_PATH=str(root), LD_LIBRARY_PATH=f"{root}/lib:{installed}/usr/lib64")
    linking = make_wheel(tmp_path, {"demo/__init__.py": b"", "demo/a.so": library_calling(flags=[secret])})

    assert not [name for name in members_of(rocmbundle.vendor(wheel)) if "aqlprofile" in name]
    assert "under AMD's EULA, so it can only be excluded" in cli("vendor", linking).err


def test_two_files_behind_one_needed_name_are_refused(cli, tmp_path, package, bundle):
    for number in (1, 2):
        core = compile_c(tmp_path / f"{number}/libcore.so.1", f"int which(void) {{ return {number}; }}")
        package = {
            **package,
            f"demo/e{number}.so": library_calling(flags=[core, f"-Wl,-rpath,{core.parent}"]),
        }

    assert "give the two different SONAMEs" in cli("vendor", make_wheel(tmp_path, package)).err


def test_a_library_that_is_installed_among_the_data_is_grafted_for_an_extension(
    vendored_site, package, outside
):
    extension = library_calling(outside, flags=[f"-Wl,-rpath,{outside.parent}"])
    files = {"demo/_ext.so": extension, f"demo-1.0.data/data/lib/{outside.name}": outside.read_bytes()}

    site = vendored_site({**package, **files})

    outside.unlink()
    assert run_python(CALL_EXTENSION, site=site)[0] == 1


def test_a_members_rpath_serves_the_members_that_it_needs(vendored_site, package, outside, tmp_path):
    (tmp_path / "libown.so").write_bytes(own := library_calling(outside, name="libown.so"))
    flags = [f"-Wl,--disable-new-dtags,-rpath,$ORIGIN:{outside.parent}"]
    files = {"demo/_ext.so": library_calling(tmp_path / "libown.so", flags=flags), "demo/libown.so": own}

    site = vendored_site({**package, **files})

    outside.unlink()
    assert run_python(CALL_EXTENSION, site=site)[0] == 1

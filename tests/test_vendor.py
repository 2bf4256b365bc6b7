import json
import os
import resource
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    LOADING_INIT,
    ROCMBUNDLE,
    audited_tag,
    dynamic_entries,
    install,
    library_calling,
    make_wheel,
    members_of,
    newly_mapped,
    record_hash,
    run_python,
    snapshot,
)
from standin.compiler import compile_c

BUNDLE = "demo/third_party/rocm"
CALL_EXTENSION = "import demo; result = demo.library.probe__ext()"


@pytest.fixture(scope="module")
def hip(installed):
    return installed / "opt/rocm-6.2.0/lib/libamdhip64.so.6"


@pytest.fixture(scope="module")
def package(hip):
    extension = library_calling(hip, flags=["-Wl,-rpath,/build/machine/rocm/lib"])
    return {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension}


@pytest.fixture
def wheel(tmp_path, package):
    return make_wheel(tmp_path / "dist", package)


@pytest.fixture
def bundle():
    return rocmbundle.fetch(rocm="6.2")


@pytest.fixture
def vendored_site(tmp_path, bundle):
    """Vendor a wheel of the files, install it, and take the bundle away."""

    def vendor_and_install(files, *, wheel=None, **options):
        output = rocmbundle.vendor(make_wheel(tmp_path / "dist", files, **(wheel or {})), **options)
        shutil.rmtree(bundle.path)
        return install(output, tmp_path / "site")

    return vendor_and_install


def description_in(wheel):
    return json.loads(members_of(wheel)[f"{BUNDLE}/bundle.json"])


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


def test_one_wheel_comes_out_with_a_tag_that_auditwheel_agrees_with(cli, wheel, bundle):
    before = wheel.read_bytes()

    outcome = cli("vendor", wheel, "-w", "out/put")

    (output,) = Path("out/put").iterdir()
    assert (outcome.status, outcome.out) == (0, f"{output}\n")
    tag = audited_tag(output)
    assert tag.startswith("manylinux_")
    assert tag in output.name
    metadata = members_of(output)["demo-1.0.dist-info/WHEEL"].decode()
    assert f"Tag: cp310-abi3-{tag}\n" in metadata
    assert "-linux_x86_64" not in metadata
    assert list(members_of(output))[-1] == "demo-1.0.dist-info/RECORD"
    assert wheel.read_bytes() == before


def test_unchanged_members_keep_their_packed_bytes_and_modes(tmp_path, package, bundle):
    code_object = bytearray(package["demo/_ext.so"])
    code_object[18:20] = (224).to_bytes(2, "little")  # EM_AMDGPU
    kept = {
        "demo/big.txt": b"".join(b"line %d\n" % n for n in range(200_000)),
        "demo/k＊, \u00e9.hsaco": bytes(code_object),  # noqa: RUF001
        "demo/empty": b"",
        "demo/plain.so": library_calling(name="plain.so"),
        "demo-1.0.data/scripts/run": b"#!/bin/sh\n",
    }
    source = make_wheel(tmp_path, {**package, **kept})

    output = rocmbundle.vendor(source)

    with zipfile.ZipFile(source) as old, zipfile.ZipFile(output) as new:
        for name in kept:
            a, b = old.getinfo(name), new.getinfo(name)
            assert (b.compress_size, b.external_attr, b.date_time) == (
                a.compress_size,
                a.external_attr,
                a.date_time,
            )
            assert new.read(name) == kept[name]
    install(output, tmp_path / "site")


def test_a_download_and_a_fetched_bundle_give_the_same_bytes(cli, wheel, project):
    outcome = cli("vendor", wheel, "--rocm", "6.2", "--component", "lld,headers", "-w", "a")
    assert "Downloading ROCm 6.2" in outcome.err
    assert not (project / "third_party").exists()
    rocmbundle.fetch(rocm="6.2")

    again = cli("vendor", wheel, "--component", "headers", "--component", "lld", "-w", "b")

    assert f"Taking ROCm 6.2.0 from {project}/third_party/rocm" in again.err
    assert snapshot(Path("a")) == snapshot(Path("b"))


def test_source_date_epoch_dates_every_member(wheel, bundle, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")

    with zipfile.ZipFile(rocmbundle.vendor(wheel)) as archive:
        assert {info.date_time for info in archive.infolist()} == {(2023, 11, 14, 22, 13, 20)}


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


def test_a_pure_wheel_becomes_a_platform_wheel_that_activates_its_bundle(vendored_site, project):
    site = vendored_site({"demo/__init__.py": b'"""Doc."""'}, wheel={"tag": "py3-none-any", "build": "7-"})
    variables = ["TRITON_HIP_LLD_PATH", "TRITON_LIBHIP_PATH"]
    code = f"import demo, os; result = [demo.__doc__, *map(os.getenv, {variables})]"

    doc, linker, hip = run_python(code, site=site)[0]

    assert os.listdir("wheelhouse")[0].startswith("demo-1.0-7-py3-none-manylinux")
    assert "Root-Is-Purelib: false" in (site / "demo-1.0.dist-info/WHEEL").read_text()
    assert (doc, hip) == ("Doc.", f"{site}/{BUNDLE}/lib/libamdhip64.so")
    assert subprocess.check_output([linker], env={}) == b"tiny LLD\n"


def test_the_wheels_runtime_is_a_plain_copy_that_ignores_the_current_folder(vendored_site, project):
    site = vendored_site({"demo/__init__.py": b""}, inject=False)
    rocmbundle.fetch(rocm="7.2.4")
    code = "import demo._rocmbundle as r; result = r.resolve().folder, r.load('amdhip64').probe_amdhip64()"

    assert (site / "demo/__init__.py").read_bytes() == b""
    assert snapshot(site / "demo/_rocmbundle") == {"bundle.path": b"../third_party/rocm"} | {
        path.name: path.read_bytes() for path in Path(rocmbundle.runtime.__file__).parent.glob("*.py")
    }
    assert run_python(code, site=site, cwd=project)[0] == [str(site / BUNDLE), 1]


@pytest.mark.parametrize(
    ("linking", "idle", "chosen", "holder"),
    [
        (["alpha", "zeta"], ["demo"], None, "demo"),
        (["beta", "zeta"], ["alpha"], None, "beta"),
        (["demo"], ["other"], "other", "other"),
        (["space/inner"], [], None, "space/inner"),
        (["demo-1.0.data/platlib/demo"], [], None, "demo"),
    ],
)
def test_one_package_holds_the_bundle_and_each_that_links_activates_it(
    vendored_site, package, linking, idle, chosen, holder
):
    files = {name.replace("demo", folder): data for folder in linking for name, data in package.items()}
    site = vendored_site({**files, **{f"{folder}/__init__.py": b"" for folder in idle}}, package=chosen)

    assert list(site.rglob("bundle.json")) == [site / holder / "third_party/rocm/bundle.json"]
    for module in (folder.rpartition("platlib/")[2].replace("/", ".") for folder in linking):
        code = (
            f"import os, {module} as m; result = [m.library.probe__ext(), os.environ['TRITON_LIBHIP_PATH']]"
        )
        assert run_python(code, site=site)[0] == [1, f"{site}/{holder}/third_party/rocm/lib/libamdhip64.so"]
        code = f"import {module}._rocmbundle as r; result = r.resolve().folder"
        assert run_python(code, site=site)[0] == f"{site}/{holder}/third_party/rocm"


def test_every_package_of_a_triton_wheel_activates_and_the_largest_holds_the_bundle(vendored_site):
    shared = b"__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
    files = dict.fromkeys(
        ["bench/__init__.py", "fla/__init__.py", "fla/ops.py", "space/own/__init__.py"], b""
    )

    site = vendored_site({**files, "space/__init__.py": shared}, wheel={"requires": ["triton"]})

    assert (site / "space/__init__.py").read_bytes() == shared
    for module in ("bench", "fla", "space.own"):
        linker, _ = run_python(f"import os, {module}; result = os.environ['TRITON_HIP_LLD_PATH']", site=site)
        assert linker == f"{site}/fla/third_party/rocm/llvm/bin/ld.lld"


def test_a_wheel_that_could_never_activate_its_bundle_is_refused(cli, tmp_path, bundle):
    wheel = make_wheel(tmp_path, {"kernels.py": b""}, requires=["triton"])

    assert "nothing would activate its ROCm" in cli("vendor", wheel).err
    assert cli("vendor", wheel, "--no-inject").status == 0


def test_a_vendored_wheel_imports_on_the_oldest_python(vendored_site, package):
    candidates = [*Path.home().glob(".pyenv/versions/3.8.*/bin/python"), *Path("/usr/bin").glob("python3.8")]
    if not candidates:
        pytest.skip("this machine has no Python 3.8")
    code = "import demo._rocmbundle as r; result = r.resolve(rocm='v6.2').release, r.load('hiprtc')._name"

    site = vendored_site(package)

    release, library = run_python(code, site=site, python=candidates[0])[0]

    assert (release, library) == ([6, 2, 0], f"{site}/{BUNDLE}/lib/libhiprtc.so.6")


def test_a_lone_extension_module_works(vendored_site, package):
    site = vendored_site({"_ext.so": package["demo/_ext.so"]})

    assert run_python(f"import ctypes; result = ctypes.CDLL('{site}/_ext.so').probe__ext()")[0] == 1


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
    torch, blas = (compile_c(tmp_path / name, "") for name in ("libtorch_hip.so", "librocblas.so.4"))
    files = {
        "demo/__init__.py": b"",
        "demo/a.so": library_calling(
            hip, flags=[torch, blas, "-Wl,-rpath,$ORIGIN/../torch/lib:$ORIGIN/../../..:/opt/rocm/lib"]
        ),
        "demo/b.so": library_calling(flags=[torch]),
    }
    wheel = make_wheel(tmp_path, files)

    refused = cli("vendor", wheel)
    assert refused.status == 1
    assert "libtorch_hip.so, needed by demo/a.so, demo/b.so: not on this machine" in refused.err
    assert "librocblas.so.4, needed by demo/a.so: a ROCm library that rocmbundle cannot bundle" in refused.err
    assert not Path("wheelhouse").exists()

    excluded = cli("vendor", wheel, "--exclude", "libtorch*", "--exclude", "librocblas.so,libtypo.so")
    assert excluded.err.count("matches no library") == 1
    entries = dynamic_entries(install(excluded.out.strip(), tmp_path / "site") / "demo/a.so")
    assert entries["rpath"] == ["$ORIGIN/third_party/rocm/lib:$ORIGIN/../torch/lib:$ORIGIN/../../.."]
    assert "demo/a.so no longer searches /opt/rocm/lib" in excluded.err
    assert {"libtorch_hip.so", "librocblas.so.4"} <= set(entries["needed"])


def test_hip_cannot_be_both_excluded_and_bundled(cli, wheel, bundle):
    assert cli("vendor", wheel, "--exclude", "libamdhip64*").status == 2
    assert cli("vendor", wheel, "--exclude", "libamdhip64*", "--component", "lld").status == 0


@pytest.mark.parametrize(
    ("library", "version", "symbol", "claimed", "expected"),
    [
        ("libstdc++.so.6", "GLIBCXX_3.4.19", "f", "linux", "manylinux2014_x86_64.manylinux_2_17_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_3.4.30", "f", "manylinux_2_17", "-manylinux_2_35_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_3.4", "f", "manylinux_2_28", "-manylinux_2_28_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_3.4", "f", "manylinux_2_32", "-manylinux_2_32_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_3.4", "f", "manylinux2014", ".manylinux_2_17_x86_64.whl"),
        ("libmvec.so.1", "GLIBC_2.2.5", "f", "linux", "-manylinux_2_24_x86_64.whl"),
        ("libz.so.1", "ZLIB_1.2.0", "uncompress2", "linux", "-manylinux_2_34_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_9.9", "f", "linux", "demo/_ext.so needs GLIBCXX_9.9 of libstdc++.so.6"),
    ],
)
def test_the_tag_comes_from_the_symbols(cli, tmp_path, bundle, library, version, symbol, claimed, expected):
    (tmp_path / "versions").write_text(f"{version} {{ global: *; }};")
    host = compile_c(
        tmp_path / library, f"void {symbol}(void) {{}}", flags=[f"-Wl,--version-script,{tmp_path}/versions"]
    )
    extension = library_calling(flags=[host], extra=f"void {symbol}(void); void use(void) {{ {symbol}(); }}")
    wheel = make_wheel(
        tmp_path, {"demo/__init__.py": b"", "demo/_ext.so": extension}, tag=f"py3-none-{claimed}_x86_64"
    )

    outcome = cli("vendor", wheel, "--component", "headers")

    assert expected in outcome.out + outcome.err


RECORD = "demo-1.0.dist-info/RECORD"


@pytest.mark.parametrize(
    ("extra", "details", "words"),
    [
        ({}, {"tamper": lambda m: m.update({"demo/__init__.py": b"x"})}, "demo/__init__.py has another hash"),
        ({}, {"tamper": lambda m: m.update({"demo/new.py": b""})}, "demo/new.py is not listed"),
        ({}, {"tamper": lambda m: m.pop("demo/_ext.so")}, "demo/_ext.so is missing"),
        ({}, {"tamper": lambda m: m.pop(RECORD)}, f"it lacks {RECORD}"),
        ({}, {"tag": "cp311-cp311-win_amd64"}, "is for win_amd64"),
        ({}, {"tag": "cp311-cp311-musllinux_1_2_x86_64"}, "is for musllinux_1_2_x86_64"),
        ({"../escape.py": b""}, {}, "would be installed outside it"),
        ({"other.dist-info/METADATA": b""}, {}, "2 .dist-info folders"),
        ({"demo/third_party/rocm/mine.txt": b""}, {}, "files of its own where ROCm would go"),
        ({"demo/__init__.py": b'"""unclosed'}, {}, "demo/__init__.py is not valid Python"),
        ({"demo/cut.so": lambda elf: elf[:5000]}, {}, "demo/cut.so in demo-1.0"),
        (
            {
                "demo.libs/libamdhip64-0a1b2c3d.so.6.2.60200": lambda _: library_calling(
                    name="libamdhip64-0a1b2c3d.so.6"
                )
            },
            {},
            "already holds ROCm",
        ),
        ({"demo-1.0.data/scripts/tool": lambda elf: elf}, {}, "installed outside site-packages"),
    ],
)
def test_an_unusable_wheel_gets_a_clear_error_and_no_output(
    cli, tmp_path, package, bundle, extra, details, words
):
    files = {name: data(package["demo/_ext.so"]) if callable(data) else data for name, data in extra.items()}

    outcome = cli("vendor", make_wheel(tmp_path, {**package, **files}, **details))

    assert outcome.status == 1
    assert words in outcome.err
    assert not Path("wheelhouse").exists()


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("demo-1.0.tar.gz", lambda data: data, "its name is not of the form"),
        (None, lambda data: b"<html>", "it is not a zip archive"),
        (None, lambda data: data[: len(data) // 2], "is cut short"),
        (None, lambda data: data[:400] + b"damage" + data[406:], "demo/_ext.so is damaged"),
        ("absent-1.0-py3-none-any.whl", None, "No such file"),
    ],
)
def test_a_file_that_is_not_a_wheel_is_called_that(cli, wheel, project, name, change, words):
    path = wheel.with_name(name or wheel.name)
    if change:
        path.write_bytes(change(wheel.read_bytes()))

    outcome = cli("vendor", path)

    assert outcome.status == 1
    assert words in outcome.err
    assert snapshot(project) == {}


def test_a_record_with_a_bom_crlf_and_another_algorithm_is_accepted(tmp_path, package, bundle):
    def resave(members):
        old, new = (f"{name}={record_hash(LOADING_INIT, name)}".encode() for name in ("sha256", "sha512"))
        members[RECORD] = b"\xef\xbb\xbf" + members[RECORD].replace(old, new).replace(b"\n", b"\r\n\r\n")

    odd = rocmbundle.vendor(make_wheel(tmp_path / "odd", package, tamper=resave), wheel_dir="a")

    assert odd.read_bytes() == rocmbundle.vendor(make_wheel(tmp_path, package), wheel_dir="b").read_bytes()


def test_our_own_output_is_refused_and_an_input_is_never_overwritten(cli, wheel, package, bundle):
    output = rocmbundle.vendor(wheel)
    namesake = wheel.rename(wheel.with_name(output.name))
    before = namesake.read_bytes()

    assert "already holds ROCm" in cli("vendor", output, "-w", "again").err
    assert "would overwrite" in cli("vendor", namesake, "-w", namesake.parent).err
    assert namesake.read_bytes() == before


def test_an_unknown_package_gets_a_suggestion(cli, wheel):
    assert "Did you mean 'demo'?" in cli("vendor", wheel, "--package", "dmeo").err


def test_a_write_that_fails_leaves_no_file(wheel, bundle):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))

    run = subprocess.run(
        [ROCMBUNDLE, "vendor", wheel], preexec_fn=limit_file_size, capture_output=True, text=True
    )

    assert run.returncode == 1
    assert run.stderr.endswith(f"error: cannot vendor {wheel}: File too large\n")
    assert os.listdir("wheelhouse") == []

"""Every shape of wheel."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    BUNDLE,
    CALL_EXTENSION,
    install,
    library_calling,
    make_wheel,
    members_of,
    run_python,
    snapshot,
)
from standin import example
from standin.compiler import compile_c
from standin.tiny import probe_name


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
    copy, original = snapshot(site / "demo/_rocmbundle"), snapshot(Path(rocmbundle.runtime.__file__).parent)
    assert (copy.pop("bundle.path"), copy.pop("bundle.needs")) == (b"../third_party/rocm", b"")
    assert copy == {name: data for name, data in original.items() if "__pycache__" not in name}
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


def test_a_vendored_wheel_imports_on_the_oldest_python(vendored_site, package):
    candidates = [*Path.home().glob(".pyenv/versions/3.8.*/bin/python"), *Path("/usr/bin").glob("python3.8")]
    if not candidates:
        pytest.skip("this machine has no Python 3.8")
    code = "import demo._rocmbundle as r, demo._rocmbundle.guard, demo._rocmbundle.elf.forwarder\n"
    code += "result = r.resolve(rocm='v6.2').release, r.load('hiprtc').probe_hiprtc()"

    site = vendored_site(package)

    result, mapped = run_python(code, site=site, python=candidates[0])

    assert (result, site / BUNDLE / "lib/libhiprtc.so.6" in mapped) == ([[6, 2, 0], 1], True)


def test_a_lone_extension_module_works(vendored_site, package):
    site = vendored_site({"_ext.so": package["demo/_ext.so"]})

    assert run_python(f"import ctypes; result = ctypes.CDLL('{site}/_ext.so').probe__ext()")[0] == 1


@pytest.mark.parametrize("path", ["kernels.py", "space/kernels.py"])
def test_a_module_that_is_in_no_package_activates_the_bundle(vendored_site, path):
    module = path.removesuffix(".py").replace("/", ".")
    site = vendored_site({path: b'"""Doc."""\n'}, wheel={"requires": ["triton"], "tag": "py3-none-any"})
    code = f"import os, {module} as m; result = m.__doc__, os.environ['TRITON_HIP_LLD_PATH']"

    assert run_python(code, site=site)[0] == ["Doc.", f"{site}/demo.libs/third_party/rocm/llvm/bin/ld.lld"]


def test_a_stray_package_does_not_take_the_bundle_from_a_lone_module(vendored_site, package):
    site = vendored_site({"demo.py": b"", "_ext.so": package["demo/_ext.so"], "tests/__init__.py": b""})
    shutil.rmtree(site / "tests")

    hip, _ = run_python("import os, demo; result = os.environ['TRITON_LIBHIP_PATH']", site=site)

    assert hip == f"{site}/demo.libs/third_party/rocm/lib/libamdhip64.so"


def test_a_package_in_purelib_stays_with_what_is_added_to_it(tmp_path, package, bundle):
    files = {f"demo-1.0.data/purelib/{name}": data for name, data in package.items()}

    output = rocmbundle.vendor(make_wheel(tmp_path, files))

    assert not [name for name in members_of(output) if ".data/" in name]
    assert run_python(CALL_EXTENSION, site=install(output, tmp_path / "site"))[0] == 1


def test_a_wheel_that_could_never_activate_its_bundle_is_refused(cli, tmp_path, bundle):
    wheel = make_wheel(tmp_path, {"_ext.so": library_calling()}, requires=["triton"])

    assert "nothing would activate its ROCm" in cli("vendor", wheel).err
    assert cli("vendor", wheel, "--no-inject").status == 0


def test_an_extension_in_a_namespace_package_with_a_non_ascii_name_works(vendored_site, package):
    site = vendored_site({"größe/计算/_ext.so": package["demo/_ext.so"]})
    code = f"import ctypes; result = ctypes.CDLL('{site}/größe/计算/_ext.so').probe__ext()"

    assert run_python(code, env={"LANG": "C.UTF-8"})[0] == 1


def test_a_package_with_a_non_ascii_name_holds_the_bundle(vendored_site, package):
    site = vendored_site({name.replace("demo", "größe"): data for name, data in package.items()})
    code = "import größe; result = größe.library.probe__ext()"

    assert run_python(code, site=site, env={"LANG": "C.UTF-8"})[0] == 1


@pytest.mark.parametrize("build", ["", "7b-"])
def test_a_build_tag_and_a_variant_label_stay(cli, tmp_path, package, bundle, build):
    files = {**package, "demo-1.0.dist-info/variant.json": b"{}"}
    variants = [
        make_wheel(tmp_path, files, build=build).rename(
            f"demo-1.0-{build}cp310-abi3-linux_x86_64-{label}.whl"
        )
        for label in ("gfx90a", "7.2")
    ]

    outputs = cli("vendor", *variants, "--plat", "manylinux_2_36", "--only-plat").out.split()

    assert outputs == [
        f"wheelhouse/demo-1.0-{build}cp310-abi3-manylinux_2_36_x86_64-{label}.whl"
        for label in ("gfx90a", "7.2")
    ]
    assert members_of(outputs[0])["demo-1.0.dist-info/variant.json"] == b"{}"


def program(folder, *links, flags=()):
    probes = "".join(f"int {probe_name(link.name)}(void);" for link in links)
    calls = "".join(f"{probe_name(link.name)}() + " for link in links)
    source = f"#include <stdio.h>\n{probes} int main(int n, char **a) {{ puts(a[1]); return {calls}40; }}"
    return compile_c(folder / "program", source, links=links, flags=flags, program=True).read_bytes()


@pytest.mark.parametrize("place", ["scripts", "data/bin"])
def test_a_program_among_the_scripts_finds_rocm_and_others_stay_as_they_are(tmp_path, hip, bundle, place):
    rpath_link = [f"-Wl,-rpath-link,{hip.parent}:{hip.parents[3]}/usr/lib64"]
    plain = program(tmp_path)
    files = {
        "demo/__init__.py": b"",
        f"demo-1.0.data/{place}/it's a tool": program(tmp_path, hip, flags=rpath_link),
        f"demo-1.0.data/{place}/plain": plain,
    }
    output = rocmbundle.vendor(make_wheel(tmp_path, files))
    shutil.rmtree(bundle.path)
    python = example.install_in_new_venv(output, tmp_path / "venv")

    run = subprocess.run([python.with_name("it's a tool"), "two words"], env={}, capture_output=True)

    assert (run.returncode, run.stdout) == (41, b"two words\n")
    assert python.with_name("plain").read_bytes() == plain
    assert rocmbundle.vendor(output, wheel_dir="again").read_bytes() == output.read_bytes()


def test_a_program_keeps_its_way_to_a_library_among_the_data(tmp_path, package, bundle):
    library = compile_c(tmp_path / "libaid.so", "int probe_aid(void) { return 2; }")
    files = {
        "demo-1.0.data/data/lib/libaid.so": library.read_bytes(),
        "demo-1.0.data/scripts/tool": program(
            tmp_path, library, flags=["-Wl,-rpath,/build/tree:$ORIGIN/../lib"]
        ),
    }

    output = rocmbundle.vendor(make_wheel(tmp_path, {**package, **files}))

    tool = example.install_in_new_venv(output, tmp_path / "venv").with_name("tool")
    assert subprocess.run([tool, "x"], env={}, capture_output=True).returncode == 42
    assert b"/build/tree" not in tool.read_bytes()


def test_an_init_that_python_passes_over_for_a_compiled_one_does_not_count(cli, tmp_path, package, bundle):
    compiled = {"demo/__init__.cpython-311-x86_64-linux-gnu.so": library_calling()}

    linking = cli("vendor", make_wheel(tmp_path, package | compiled))
    triton = cli("vendor", make_wheel(tmp_path, package | compiled, requires=["triton"]))

    assert "warning: demo has a compiled __init__" in linking.err
    assert (triton.status, "nothing would activate" in triton.err) == (1, True)


def test_bytecode_from_before_the_activation_is_left_out(tmp_path, package, bundle):
    cached = {f"demo/__pycache__/{name}.cpython-311.pyc": b"old" for name in ("__init__", "other")}

    members = members_of(rocmbundle.vendor(make_wheel(tmp_path, package | cached)))

    assert cached.keys() & members.keys() == {"demo/__pycache__/other.cpython-311.pyc"}


def test_a_library_for_ctypes_is_not_taken_for_a_compiled_module(tmp_path, bundle):
    files = {"demo.py": b"", "demo.gfx942.so": library_calling()}

    assert b"activate" in members_of(rocmbundle.vendor(make_wheel(tmp_path, files)))["demo.py"]

"""The whole job on real binaries. Each check runs in a child with an empty environment, after the root,
the cache and the build tree have been deleted."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import auditwheel
import pytest
from elftools.elf.elffile import ELFFile

import rocmbundle
from helpers import (
    ROCMBUNDLE,
    audited_tag,
    auditwheel_repair,
    install,
    make_wheel,
    members_of,
    newly_mapped,
    run_python,
)
from standin import conda, debian, example, real, signing
from standin.server import serve

pytestmark = pytest.mark.real

POLICIES = json.loads((Path(auditwheel.__file__).parent / "policy/manylinux-policy.json").read_bytes())
MANYLINUX = next(policy["lib_whitelist"] for policy in POLICIES if policy["name"] == "manylinux_2_28")
COMPILE = "import hip_hello; result = hip_hello.compile_kernel(hip_hello.SAXPY, 'gfx90a').hex()"
GFX90A = 0x3F

# hiprtc gives only linked code objects, so comgr is asked for the object file that ld.lld is to link.
ASSEMBLE = r"""
import ctypes
from hip_hello import _rocmbundle
comgr = _rocmbundle.load("amd_comgr")
def call(name, *arguments):
    assert getattr(comgr, "amd_comgr_" + name)(*arguments) == 0, name
def new(name, *arguments):
    handle = ctypes.c_uint64()
    call(name, *arguments, ctypes.byref(handle))
    return handle
SOURCE, RELOCATABLE, ASSEMBLE_SOURCE = 1, 7, 10
text = b".text\n.globl kernel\n.type kernel,@function\nkernel: s_endpgm\n"
data, action = new("create_data", SOURCE), new("create_action_info")
inputs, outputs = new("create_data_set"), new("create_data_set")
call("set_data", data, ctypes.c_size_t(len(text)), text)
call("set_data_name", data, b"kernel.s")
call("data_set_add", inputs, data)
call("action_info_set_isa_name", action, b"amdgcn-amd-amdhsa--gfx90a")
call("do_action", ASSEMBLE_SOURCE, action, inputs, outputs)
output, size = new("action_data_get_data", outputs, RELOCATABLE, ctypes.c_size_t(0)), ctypes.c_size_t()
call("get_data", output, ctypes.byref(size), None)
buffer = ctypes.create_string_buffer(size.value)
call("get_data", output, ctypes.byref(size), buffer)
result = buffer.raw.hex()
"""


def command(*arguments, cwd, **variables):
    guard = {"PYTHONPATH": str(Path(__file__).parent / "guard"), "ROCMBUNDLE_CACHE": str(cwd / "cache")}
    variables["ROCMBUNDLE_KEY"] = str(signing.public_key())
    return Path(
        subprocess.check_output([ROCMBUNDLE, *arguments], cwd=cwd, env=guard | variables, text=True).strip()
    )


class Installed:
    """A vendored wheel in a new venv."""

    def __init__(self, wheel, work):
        self.wheel = wheel
        self.python = example.install_in_new_venv(wheel, work / "venv")
        (self.package,) = (work / "venv").resolve().glob("lib/*/site-packages/hip_hello")
        self.bundle = self.package / "third_party/rocm"
        shutil.rmtree(work / "source root")


@pytest.fixture(scope="module", autouse=True)
def binaries():
    """pip and apt run here, before each test's own fixture takes the network away."""
    real.stand_in()
    if debian.is_available():
        debian.prefix()
    if conda.is_available():
        conda.prefix()


@pytest.fixture(scope="module")
def amd(tmp_path_factory):
    work = tmp_path_factory.mktemp("amd")
    project = work / "source root"
    project.mkdir()
    with serve(real.stand_in()) as server:
        mirrors = ["--mirror", f"{server.url}/amd", "--os-mirror", f"{server.url}/almalinux"]
        root = command("fetch", "--rocm", "5.4.2", *mirrors, cwd=project)
    built = example.build_wheel(root, project)
    wheel = command(
        "vendor", built, "--component", "lld,headers,device-libs", "-w", work, *mirrors, cwd=project
    )
    yield Installed(wheel, work)
    shutil.rmtree(work)


@pytest.fixture(scope="module")
def debians(tmp_path_factory):
    if not (debian.is_available() or os.environ.get("CI")):
        pytest.skip("Debian 12's binaries are fetched and run only on Debian 12")
    work = tmp_path_factory.mktemp("debian")
    root = shutil.copytree(
        debian.prefix(), work / "source root/usr", symlinks=True, ignore_dangling_symlinks=True
    )
    built = example.build_wheel(root, root.parent)
    yield Installed(command("vendor", built, "-w", work, cwd=root.parent, ROCMBUNDLE_ROOT=str(root)), work)
    shutil.rmtree(work)


def check_code_object(data, *, kind, symbol):
    elf = ELFFile(io.BytesIO(data))
    assert (elf["e_machine"], elf["e_type"], elf["e_flags"] & 0xFF) == ("EM_AMDGPU", kind, GFX90A)
    assert elf.get_section_by_name(".symtab").get_symbol_by_name(symbol)


def is_on_manylinux_list(path):
    return any(path.name.startswith(name) for name in MANYLINUX)


@pytest.mark.parametrize("source", ["amd", "debians"])
def test_the_installed_wheel_compiles_a_kernel_with_its_own_libraries(request, source):
    installed = request.getfixturevalue(source)

    code, mapped = run_python(COMPILE, python=installed.python)

    check_code_object(bytes.fromhex(code), kind="ET_DYN", symbol="saxpy.kd")
    brought = {path for path in newly_mapped(mapped, installed.python) if not is_on_manylinux_list(path)}
    assert {path.parent for path in brought} == {installed.package, installed.bundle / "lib"}
    names = {path.name.partition(".so")[0].partition("-")[0] for path in brought}
    assert {
        "libamdhip64",
        "libamd_comgr",
        "libhsa",
        "libnuma",
        "libelf",
        "libdrm",
        "libdrm_amdgpu",
        "libtinfo",
    } <= names


def test_debians_hip_reaches_comgr_only_through_dlopen(debians):
    _, after_import = run_python("import hip_hello", python=debians.python)
    _, after_compile = run_python(COMPILE, python=debians.python)

    assert debians.bundle / "lib/libamd_comgr.so.2" in after_compile - after_import


def test_the_bundled_linker_links_a_code_object(amd, tmp_path):
    relocatable = bytes.fromhex(run_python(ASSEMBLE, python=amd.python)[0])
    check_code_object(relocatable, kind="ET_REL", symbol="kernel")
    (tmp_path / "kernel.o").write_bytes(relocatable)
    linker = amd.bundle / "llvm/bin/ld.lld"

    subprocess.run([linker, "-shared", "kernel.o", "-o", "kernel.hsaco"], cwd=tmp_path, env={}, check=True)

    check_code_object((tmp_path / "kernel.hsaco").read_bytes(), kind="ET_DYN", symbol="kernel")
    loaded = subprocess.check_output([linker], env={"LD_TRACE_LOADED_OBJECTS": "1"}, text=True)
    paths = [Path(line.split()[2]) for line in loaded.splitlines() if "=>" in line]
    assert {path.resolve().parent for path in paths if not is_on_manylinux_list(path)} == {amd.bundle / "lib"}


def test_hip_runtime_h_preprocesses_against_the_bundled_headers(amd):
    compiler = [
        shutil.which("cc"),
        "-E",
        "-x",
        "c",
        "-D__HIP_PLATFORM_AMD__",
        "-I",
        amd.bundle / "include",
        "-",
    ]
    source = "#include <hip/hip_runtime.h>\nversion: HIP_VERSION_MAJOR HIP_VERSION_MINOR"

    output = subprocess.check_output(compiler, input=source, env={}, text=True)

    assert "version: 5 4" in output
    assert "hipError_t hipMalloc(" in output
    headers = {
        Path(line.split('"')[1]) for line in output.splitlines() if line.startswith("# ") and "/hip/" in line
    }
    assert headers
    assert all(header.is_relative_to(amd.bundle) for header in headers)


def test_the_tag_is_what_auditwheel_finds(amd):
    assert f"{audited_tag(amd.wheel)}.whl" in amd.wheel.name


@pytest.mark.parametrize("source", ["amd", "debians"])
def test_verify_passes_what_we_make_as_a_wheel_and_when_installed(request, source):
    installed = request.getfixturevalue(source)

    for target in (installed.wheel, installed.package):
        passed = {check.topic for check in rocmbundle.verify(target) if check.status == "ok"}
        assert passed >= {"loading", "hiprtc", *(["ld.lld", "headers"] if source == "amd" else [])}


def test_verify_fails_an_unrepaired_wheel_and_auditwheels_with_a_good_rocm_on_the_library_path(cli, tmp_path):
    root = real.stand_in() / f"installed/opt/rocm-{real.RELEASE}"
    os.environ.update(ROCM_PATH=str(root), LD_LIBRARY_PATH=f"{root}/lib:{root}/../../usr/lib64")
    built = example.build_wheel(root, tmp_path)
    repaired = auditwheel_repair(built, "repaired", "-z", "0")

    for wheel, words in (
        (built, ["libamdhip64.so.5: cannot open shared object file"]),
        (repaired, ["has been renamed", "opens libamd_comgr.so.N", "it crashed (Segmentation fault)"]),
    ):
        outcome = cli("verify", wheel)
        assert (outcome.status, [each in outcome.out for each in words]) == (1, [True] * len(words))
    assert cli("verify", rocmbundle.vendor(repaired)).status == 0, "which is what the remedy says"


def test_the_real_runtimes_share_a_process_only_if_they_are_compatible(amd, debians, tmp_path):
    shutil.copytree(debians.package, tmp_path / "site/older")
    needs = tmp_path / "site/older/_rocmbundle/bundle.needs"
    start = f"sys.path.append('{tmp_path}/site'); import hip_hello\n"
    code = f"{start}import older as o; result = o.runtime_version(), len(o.compile_kernel(o.SAXPY, 'gfx90a'))"

    (version, size), mapped = run_python(code, python=amd.python)

    assert (version // 100_000, size > 0) == (504, True)
    assert [path for path in mapped if path.is_relative_to(needs.parents[1] / "third_party")] == []
    needs.write_text("libamdhip64.so.5 hip_5.5")
    code = f"{start}try: import older\nexcept ImportError as error: result = str(error)"
    assert "lacks the symbol version hip_5.5" in run_python(code, python=amd.python)[0]


def test_debians_tree_resolves_and_stands_in_for_a_wheels_bundle(amd, debians):
    os.environ["ROCM_PATH"] = f"{debian.prefix()}/"
    root = rocmbundle.resolve(rocm="5.2", need=["amdhip64", "amd_comgr", "hip/hip_runtime.h"])

    code, mapped = run_python(COMPILE, python=amd.python, env={"ROCMBUNDLE_ROOT": root.folder})

    check_code_object(bytes.fromhex(code), kind="ET_DYN", symbol="saxpy.kd")
    rocm = {path.parent for path in mapped if path.name.startswith(("libamd", "libhsa"))}
    assert rocm == {root.library("amdhip64").parent.resolve()}


@pytest.mark.skipif(not conda.is_available(), reason="needs micromamba")
def test_condas_tree_resolves_loads_and_never_meets_hip_5(amd, tmp_path):
    variables = {"CONDA_PREFIX": str(conda.prefix())}
    checkout = f"sys.path.append('{Path(rocmbundle.__file__).parents[1]}'); import ctypes, rocmbundle\n"
    version = "n = ctypes.c_int(); ctypes.CDLL('libamdhip64.so').hipRuntimeGetVersion(ctypes.byref(n))\n"
    code = f"{checkout}root = rocmbundle.activate(rocm='6.3')\n{version}result = [n.value // 100_000]\n"
    code += "try: import hip_hello\nexcept ImportError as error: result += [str(error)]"

    (number, message), _ = run_python(code, python=amd.python, env=variables)

    assert (number, "(ROCm 6.3)" in message, "(ROCm 5.4.2)" in message) == (603, True, True)
    os.environ.update(variables)
    output = rocmbundle.vendor(make_wheel(tmp_path, {"demo/__init__.py": b""}), component="hip")
    sbom = install(output, tmp_path / "site") / "demo-1.0.dist-info/sboms/rocmbundle.cdx.json"
    assert f"pkg:conda/hip-runtime-amd@{conda.RELEASE}" in sbom.read_text()


def test_the_demo_runs():
    demo = [sys.executable, Path(__file__).parents[1] / "scripts/run_demo.py"]

    output = subprocess.check_output(
        demo, text=True, env=os.environ | {"PATH": f"{ROCMBUNDLE.parent}:{os.environ['PATH']}"}
    )

    assert "compiled saxpy for gfx90a" in output


def test_two_small_wheels_share_one_packed_runtime(tmp_path):
    os.environ["ROCMBUNDLE_MIRROR"] = str(real.stand_in() / "amd")
    os.environ["ROCMBUNDLE_OS_MIRROR"] = str(real.stand_in() / "almalinux")
    root = rocmbundle.fetch(rocm="5.4.2").path
    built = example.build_wheel(root, tmp_path)
    files = {name: data for name, data in members_of(built).items() if ".dist-info" not in name}
    twin = {name.replace("hip_hello", "twin"): data for name, data in files.items()}
    packed = rocmbundle.pack("acme-rocm", max_size="60MB")
    first, second = (
        rocmbundle.vendor(wheel, shared="acme-rocm") for wheel in (built, make_wheel(tmp_path, twin))
    )
    shutil.rmtree(root)
    shutil.rmtree(tmp_path / "cache")

    for wheel in (*packed, first):
        site = install(wheel, tmp_path / "site")
    other = install(second, tmp_path / "other")
    code = f"sys.path.append({str(other)!r}); import twin, hip_hello\n"
    code += "result = [each.compile_kernel(each.SAXPY, 'gfx90a')[48] for each in (twin, hip_hello)]"
    result, mapped = run_python(code, site=site)

    assert result == [GFX90A, GFX90A]
    assert [path for path in mapped if "libamdhip64.so." in path.name] == [
        site / "acme_rocm/third_party/rocm/lib/libamdhip64.so.5"
    ]
    assert max(wheel.stat().st_size for wheel in packed) < 60_000_000
    assert max(first.stat().st_size, second.stat().st_size) < 100_000
    assert rocmbundle.verify(first)

"""Unmodified Triton and hip-python, with AMD's 5.4.2 in a wheel and no ROCm on the machine."""

import os
import shutil
import struct
import sys
from pathlib import Path

import pytest

import rocmbundle
from helpers import install, make_wheel, run_python
from standin import real, wheels

pytestmark = pytest.mark.real

VERSIONS = [
    "3.3.1",
    wheels.NEWEST_TRITON,
    *(pytest.param(v, marks=pytest.mark.huge) for v in ("3.0.0", "3.4.0", "3.5.1")),
]
GPUS = {"gfx90a": 0x3F, "gfx942": 0x4C}  # as ELF's flags number them
COMPILE = f"""
import triton_kernels
from triton.backends.amd import driver
result = driver._get_path_to_hip_runtime_dylib(), [triton_kernels.compile_all(gpu) for gpu in {list(GPUS)}]"""


@pytest.fixture(scope="session", params=VERSIONS)
def triton(request):
    last_python = {"3.0.0": (3, 12), "3.3.1": (3, 13), "3.4.0": (3, 13)}.get(
        request.param, sys.version_info[:2]
    )
    first_python = (3, 11) if request.param == wheels.NEWEST_TRITON else (3, 10)
    if not first_python <= sys.version_info[:2] <= last_python:
        pytest.skip("that Triton has no wheel for this Python")
    return wheels.wheel(f"triton=={request.param}")


@pytest.fixture(scope="session")
def setuptools():
    """Older Tritons import it."""
    return wheels.wheel("setuptools")


@pytest.fixture(scope="session")
def hip_python():
    if sys.version_info >= (3, 13):
        pytest.skip("that hip-python has no wheel for this Python")
    return wheels.wheel("hip-python==6.3.3.540.31")


@pytest.fixture(scope="session")
def amds_stand_in():
    return real.stand_in()


@pytest.fixture
def site(tmp_path, amds_stand_in):
    os.environ["ROCMBUNDLE_ROOT"] = f"{amds_stand_in}/installed/opt/rocm-{real.RELEASE}"
    os.environ["LD_LIBRARY_PATH"] = f"{amds_stand_in}/installed/usr/lib64"
    yield tmp_path / "site"
    for name in ("site", "cache", "project"):
        shutil.rmtree(tmp_path / name, ignore_errors=True)


@pytest.mark.parametrize("holder", ["demo", "triton"], ids=["a package that needs it", "its own wheel"])
def test_triton_compiles_kernels_and_finds_the_bundled_hip(cli, site, tmp_path, triton, setuptools, holder):
    version = triton.name.split("-")[1]
    demo = make_wheel(
        tmp_path, {"demo/__init__.py": b""}, requires=[f"triton=={version}"], tag="py3-none-any"
    )
    outcome = cli("vendor", demo if holder == "demo" else triton, "--component", "hip,lld")
    for each in (outcome.out.strip(), setuptools, *[triton] * (holder == "demo")):
        install(each, site)
    shutil.copy(Path(__file__).with_name("triton_kernels.py"), site)
    variables = {"TRITON_CACHE_DIR": str(tmp_path / "compiled"), "PATH": os.defpath}
    variables["TRITON_DEFAULT_FP_FUSION"] = "1"  # or 3.9 warns

    (hip, compiled), mapped = run_python(f"import {holder}{COMPILE}", site=site, env=variables)

    libraries = site / holder / "third_party/rocm/lib"
    assert hip == f"{libraries}/libamdhip64.so"
    assert {path.parent for path in mapped if path.name.startswith(("libamd", "libhsa"))} == {libraries}
    for flags, kernels in zip(GPUS.values(), compiled, strict=True):
        for start, _ in kernels.values():
            assert struct.unpack("<16xHH28xB15x", bytes.fromhex(start)) == (3, 224, flags)
        assert "v_mfma_f32_16x16" in kernels["matmul"][1]
        assert "atomic_cmpswap" in kernels["stream_k"][1]
    assert ("only through the HIP of ROCm 6.2 or later" in outcome.err) == (version >= "3.5")


def test_hip_python_loads_the_bundle_by_its_bare_names(site, tmp_path, hip_python):
    install(rocmbundle.vendor(make_wheel(tmp_path, {"demo/__init__.py": b""}), component="hip"), site)
    install(hip_python, site)
    call = "from hip import hip\ntry: result = hip.hipRuntimeGetVersion()[1] // 100_000\n"
    call += "except RuntimeError as error: result = str(error)"

    assert "libamdhip64.so" in run_python(call, site=site)[0]
    result, mapped = run_python(f"import demo; {call}", site=site)
    assert (result, site / "demo/third_party/rocm/lib/libamdhip64.so.5" in mapped) == (504, True)

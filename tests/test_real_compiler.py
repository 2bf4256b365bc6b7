"""Building a HIP extension with nothing but a fetched bundle, from Debian's clang, hipcc and CMake files."""

import os
import shutil
import subprocess

import pytest

import rocmbundle
from helpers import LOADING_INIT, install, make_wheel, members_of, needs_programs, run_python
from standin import debian, toolchain

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not debian.is_available() and not os.environ.get("CI"), reason="needs Debian 12"),
    needs_programs("cmake", "perl", "g++"),
]

KERNEL = """
#include <hip/hip_runtime.h>
__global__ void wave(float *x) { x[threadIdx.x] = sinf(x[threadIdx.x]); }
extern "C" void launch(float *x) { wave<<<1, 64>>>(x); }
extern "C" int version() { int number = 0; return hipRuntimeGetVersion(&number) ? 0 : number; }
"""
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(demo LANGUAGES CXX HIP)
find_package(hip REQUIRED)
add_library(ext SHARED kernel.hip)
target_link_libraries(ext hip::host)
"""
CODE_FOR_GPU = b"amdgcn-amd-amdhsa--gfx90a"


def test_hipcc_and_cmake_build_an_extension_that_runs_once_vendored(project, tmp_path):
    mirror = toolchain.stand_in() / "amd"
    root = project / "moved"
    rocmbundle.fetch(rocm=toolchain.RELEASE, component="compiler", mirror=mirror).path.rename(root)
    shutil.rmtree(tmp_path / "cache")
    (project / "kernel.hip").write_text(KERNEL)
    (project / "CMakeLists.txt").write_text(PROJECT)

    hipcc = [root / "bin/hipcc", "--offload-arch=gfx90a", "-shared", "-fPIC", "kernel.hip", "-o", "ext.so"]
    subprocess.run(hipcc, env={"PATH": os.defpath}, check=True)
    variables = {"PATH": f"{root}/bin:{os.environ['PATH']}", "ROCM_PATH": root, "CMAKE_PREFIX_PATH": root}
    for arguments in (["-B", "build", "-DCMAKE_HIP_ARCHITECTURES=gfx90a"], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], env=variables, check=True)

    assert CODE_FOR_GPU in (project / "ext.so").read_bytes()
    extension = (project / "build/libext.so").read_bytes()
    assert CODE_FOR_GPU in extension
    os.environ["ROCM_PATH"] = str(root)
    wheel = make_wheel(project / "dist", {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension})
    vendored = rocmbundle.vendor(wheel)
    shutil.rmtree(root)
    assert not [name for name in members_of(vendored) if "/bin/" in name or "cmake" in name]
    site = install(vendored, tmp_path / "site")
    version, mapped = run_python("import demo; result = demo.library.version()", site=site)
    assert version // 100_000 == 502
    assert site / "demo/third_party/rocm/lib/libamdhip64.so.5" in mapped

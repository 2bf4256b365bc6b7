"""Debian 12's ROCm, clang and hipcc, packaged as AMD packages 7.14: with a shared LLVM and rocm_sysdeps."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from standin import amdrocm, debian, signing
from standin.amdrocm import Members
from standin.repository import Link, write_repository
from standin.store import stored

RELEASE = "7.14.0"
_PACKAGES = """
    hipcc clang-15 clang-tools-15 lld-15 libclang-cpp15 libclang-common-15-dev rocm-device-libs
    libhsa-runtime-dev libamd-comgr-dev
""".split()  # noqa: SIM905
_MULTIARCH = "lib/x86_64-linux-gnu"
_DEVICE_LIBS = "AMDDeviceLibs/AMDDeviceLibsConfig.cmake"
_REDIRECTION = b'include("${CMAKE_CURRENT_LIST_DIR}/../../llvm/lib/cmake/%s")\n' % _DEVICE_LIBS.encode()
_UP = b'get_filename_component(_IMPORT_PREFIX "${_IMPORT_PREFIX}" PATH)\n'


def stand_in() -> Path:
    return stored(
        "toolchain", _build, ("toolchain", "amdrocm", "repository"), signing.public_key().read_bytes()
    )


def _build(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        debian.unpack(_PACKAGES, Path(scratch))
        contents = _contents(debian.prefix(), Path(scratch, "usr"))
    rpms = amdrocm.packages(RELEASE, 3, contents)
    write_repository(folder / "amd/rocm/packages-multi-arch/rhel8/x86_64", rpms)
    (folder / "almalinux").mkdir()


def _contents(runtime: Path, compiler: Path) -> dict[str, Members]:
    llvm, libraries = compiler / "lib/llvm-15", runtime / _MULTIARCH
    rocm = _take(libraries, "lib", "libamd*.so*", "libhsa*.so*", "libhiprtc*.so*")
    others = {
        name: each
        for name, each in _take(libraries, "lib", "lib*.so.*", "libelf-*").items()
        if name not in rocm
    }
    return {
        "runtime": rocm,
        "runtime-devel": {
            **_take(runtime / "include", "include", "hip/**/*"),
            **_take(runtime / "share", "share", "hip/version"),
            **_take(compiler / "include", "include", "hsa/*"),
            **_take(libraries / "cmake", "lib/cmake", "**/*", edit=_without_multiarch),
            **_take(compiler / _MULTIARCH / "cmake", "lib/cmake", "**/*", edit=_without_multiarch),
        },
        "llvm": {
            **_take(
                llvm,
                "lib/llvm",
                "bin/clang",
                "bin/clang++",
                "bin/clang-15",
                "bin/clang-offload-*",
                "bin/*lld",
            ),
            **_take(llvm, "lib/llvm", "lib/libclang-cpp.so.15", "lib/clang/*/include/**/*"),
            **_take(llvm, "lib/llvm", "lib/clang/*/lib/linux/libclang_rt.builtins-x86_64.a"),
            "lib/llvm/lib/libLLVM-15.so.1": others.pop("lib/libLLVM-15.so.1"),
            **_take(compiler / _MULTIARCH, "lib/llvm", "amdgcn/bitcode/*"),
            f"lib/cmake/{_DEVICE_LIBS}": _REDIRECTION,
            **_take(compiler / "bin", "bin", "hip*"),
        },
        "llvm-devel": _take(
            compiler / "lib/cmake", "lib/llvm/lib/cmake", _DEVICE_LIBS, edit=_for_llvm_folder
        ),
        "base": {"bin/rocm_agent_enumerator": b"#!/bin/sh\necho gfx000\n"},
        "sysdeps": {f"lib/rocm_sysdeps/{name}": each for name, each in others.items()},
    }


def _take(source: Path, place: str, *globs: str, edit: Callable[[bytes], bytes] = bytes) -> Members:
    paths = (path for glob in globs for path in source.glob(glob) if not path.is_dir())
    return {
        f"{place}/{path.relative_to(source)}": Link(os.readlink(path))
        if path.is_symlink()
        else edit(path.read_bytes())
        for path in paths
    }


def _without_multiarch(cmake: bytes) -> bytes:
    """Debian keeps these one folder deeper than AMD does."""
    for old, new in ((_MULTIARCH.encode(), b"lib"), (b"/../../../../", b"/../../../"), (_UP * 4, _UP * 3)):
        cmake = cmake.replace(old, new)
    return cmake


def _for_llvm_folder(cmake: bytes) -> bytes:
    return cmake.replace(f"/{_MULTIARCH}".encode(), b"")

"""A stand-in whose libraries are tiny, but have the real names, links, symbol versions and dlopen calls."""

import re
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from standin import amdrocm, layout, math, signing
from standin.apt import write_apt
from standin.compiler import compile_c
from standin.repository import Link, Rpm, write_repository
from standin.store import stored

SYSTEM_NEEDS = {
    "libnuma.so.1": [],
    "libzstd.so.1": [],
    "liblzma.so.5": [],
    "libtinfo.so.6": [],
    "libdrm.so.2": [],
    "libelf.so.1": ["libzstd.so.1"],
    "libxml2.so.2": ["liblzma.so.5"],
    "libdrm_amdgpu.so.1": ["libdrm.so.2"],
}
_SYSDEPS = ("librocm_sysdeps_numa.so.1", "librocm_sysdeps_zstd.so.1")
_SHARED_LLVM = ("libLLVM.so.23.0git", "libclang-cpp.so.23.0git")
_PROGRAMS = ("rocfft_rtc_helper", "lld", "clang")
_SYMBOL_VERSIONS = {
    "numa": "libnuma_1.2",
    "elf": "ELFUTILS_1.0",
    "hsa_runtime64": "ROCR_1",
    "amdhip64": "hip_4.2",
}


def probe_name(soname: str) -> str:
    """The one function of a tiny library. It returns 1 when all that the library needs or opens works."""
    return "probe_" + re.sub(r"\W", "_", soname.partition(".so")[0].removeprefix("lib"))


def stand_in() -> Path:
    """6.2 for every distro; 7.2.4 under rhel8/; 7.14 and 10.2 for el8 and noble."""
    sources = ("tiny", "layout", "amdrocm", "repository", "apt", "compiler", "math")
    return stored("tiny", _build, sources, signing.public_key().read_bytes())


def rocm_packages(release: str, *, with_math: bool = False) -> list[Rpm]:
    build = layout.BUILDS[release]
    files = {
        **_binaries(release),
        "include/hip/hip_runtime.h": b"#include <hip/amd_detail/amd_hip_runtime.h>\n",
        "include/hip/amd_detail/amd_hip_runtime.h": f"#define HIP_VERSION_MAJOR {build.major}\n".encode(),
        "include/hsa/hsa.h": b"int probe_hsa_runtime64(void);\n",
        "bitcode/ocml.bc": b"BC\xc0\xde ocml",
        "bitcode/ockl.bc": b"BC\xc0\xde ockl",
    }
    return layout.rocm_packages(build, files, math.radeon_contents(files, build.major) if with_math else None)


def amdrocm_packages(release: str, revision: int) -> list[Rpm]:
    """With a shared LLVM, and system libraries of their own."""
    binaries = _amdrocm_binaries()

    def placed(folder: str, *names: str) -> dict[str, bytes]:
        return {f"{folder}/{name}": binaries[name] for name in names}

    runtime = ["libamdhip64.so.7", "libhiprtc.so.7", "libamd_comgr.so.3", "libhsa-runtime64.so.1"]
    contents = {
        "runtime": {**placed("lib", *runtime, "librocm_kpack.so.0"), ".kpack/hip_gfx942.kpack": b"kernels"},
        "runtime-devel": {"include/hip/hip_runtime.h": release.encode(), "include/hsa/hsa.h": b"\n"},
        "llvm": {
            **placed("lib/llvm/lib", *_SHARED_LLVM),
            **placed("lib/llvm/bin", "lld"),
            "lib/llvm/bin/ld.lld": Link("lld"),
            "lib/llvm/amdgcn/bitcode/ocml.bc": b"BC\xc0\xde ocml",
        },
        "llvm-devel": {"lib/llvm/lib/libLLVM.so": layout.DECOY},
        "base": placed("lib", "librocprofiler-register.so.0", "librocm-core.so.1"),
        "sysdeps": placed("lib/rocm_sysdeps/lib", *_SYSDEPS),
    }
    for name, members in math.amdrocm_contents(binaries).items():
        contents.setdefault(name, {}).update(members)
    return amdrocm.packages(release, revision, contents)


def system_packages() -> dict[str, Rpm]:
    binaries = _binaries("6.2.0")
    return layout.system_packages({soname: binaries[soname] for soname in SYSTEM_NEEDS}, b"1.0.0\n")


def _build(folder: Path) -> None:
    def for_distro(release: str, suffix: str, compression: str) -> list[Rpm]:
        rpms = layout.with_decoys(layout.BUILDS[release], rocm_packages(release, with_math=True))
        return [
            replace(rpm, release=rpm.release.replace(".el8", suffix), compression=compression) for rpm in rpms
        ]

    rocm = folder / "amd/rocm"
    write_repository(rocm / "yum/6.2/main", for_distro("6.2.0", ".el7", "Xz"))
    write_repository(rocm / "el8/6.2/main", for_distro("6.2.0", ".el8", "Xz"))
    write_repository(rocm / "el9/6.2/main", for_distro("6.2.0", ".el9", "Zstd"))
    write_repository(rocm / "rhel8/7.2.4/main", for_distro("7.2.4", ".el8", "Xz"))
    for suite, suffix, compression in (
        ("focal", "~20.04", "Xz"),
        ("jammy", "~22.04", "Gzip"),
        ("noble", "~24.04", "Zstd"),
    ):
        write_apt(rocm / "apt/6.2", suite, for_distro("6.2.0", suffix, compression))
    amdrocm.publish(rocm / "packages-multi-arch", amdrocm_packages("7.14.0", 3))
    amdrocm.publish(rocm / "core/packages", [*amdrocm_packages("10.2.0", 2), *amdrocm_packages("10.2.1", 1)])
    layout.write_almalinux(folder / "almalinux", system_packages())


@cache
def _binaries(release: str) -> dict[str, bytes]:
    major = layout.BUILDS[release].major
    comgr, hip = f"libamd_comgr.so.{2 if major < 7 else 3}", f"libamdhip64.so.{major}"
    hsa, register = "libhsa-runtime64.so.1", "librocprofiler-register.so.0"
    registered = [register] if layout.BUILDS[release].register else []
    needs = {
        **SYSTEM_NEEDS,
        register: [],
        "librocm-core.so.1": [],
        comgr: ["libtinfo.so.6" if major < 7 else "libzstd.so.1"],
        hsa: ["libelf.so.1", "libdrm.so.2", "libdrm_amdgpu.so.1", "libnuma.so.1", *registered],
        hip: [hsa, *registered, *([comgr, "libnuma.so.1"] if major < 7 else [])],
        f"libhiprtc.so.{major}": [],
        "lld": ["libxml2.so.2", "libzstd.so.1"],
        "clang": ["libtinfo.so.6"],
        **math.needs(major),
        "rocfft_rtc_helper": [f"libhiprtc.so.{major}"],
    }
    return _compile_all(needs, {hip: [comgr], f"libhiprtc.so.{major}": [comgr, "libamdhip64.so"]})


@cache
def _amdrocm_binaries() -> dict[str, bytes]:
    (numa, zstd), (llvm, clang) = _SYSDEPS, _SHARED_LLVM
    hsa, register = "libhsa-runtime64.so.1", "librocprofiler-register.so.0"
    comgr, kpack = "libamd_comgr.so.3", "librocm_kpack.so.0"
    needs = {
        **{name: [] for name in (*_SYSDEPS, register, "librocm-core.so.1", "libhiprtc.so.7")},
        llvm: [zstd],
        clang: [llvm],
        comgr: [llvm, clang],
        kpack: [zstd],
        hsa: [numa, register],
        "libamdhip64.so.7": [kpack, register, comgr, hsa],
        "lld": [llvm],
        **math.needs(7),
    }
    return _compile_all(needs, {"libhiprtc.so.7": [comgr]})


def _compile_all(needs: dict[str, list[str]], opens: dict[str, list[str]]) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, needed in needs.items():
            _compile(folder, name, needed, opens.get(name, []))
        return {name: (folder / name).read_bytes() for name in needs}


def _compile(folder: Path, name: str, needed: list[str], opened: list[str]) -> None:
    calls = [f"{probe_name(each)}()" for each in needed]
    calls += [f'call("{each}", "{probe_name(each)}")' for each in opened]
    source = "#include <dlfcn.h>\n#include <stdio.h>\n" + "".join(
        f"int {probe_name(each)}(void);\n" for each in needed
    )
    if opened:
        source += """static int call(const char *library, const char *function) {
            void *handle = dlopen(library, RTLD_NOW);
            return handle && ((int (*)(void))dlsym(handle, function))();
        }"""
    source += f"int {probe_name(name)}(void) {{ return {' && '.join([*calls, '1'])}; }}\n"
    flags = ["-ldl"] if opened else []
    if name in _PROGRAMS:
        source += f'int main(void) {{ puts("tiny {name.upper()}"); return !probe_{name}(); }}'
        flags.append("-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib:$ORIGIN/../../../lib")
    elif name not in SYSTEM_NEEDS:
        flags += ["-Wl,--enable-new-dtags,-rpath,$ORIGIN", *(["-Wl,-z,execstack"] if "hip" in name else [])]
    if version := _SYMBOL_VERSIONS.get(probe_name(name).removeprefix("probe_")):
        (folder / "versions").write_text(f"{version} {{ global: probe_*; }};")
        flags.append(f"-Wl,--version-script,{folder / 'versions'}")
    compile_c(
        folder / name,
        source,
        links=[folder / each for each in needed],
        flags=flags,
        program=name in _PROGRAMS,
    )

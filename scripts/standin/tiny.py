"""A stand-in whose libraries are tiny, but have the real names, links, symbol versions and dlopen calls."""

import re
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from standin import layout
from standin.compiler import compile_c
from standin.repository import Rpm, write_repository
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
    """6.2 under el8/ and el9/ (with zstd), and 7.2.4 under rhel8/."""
    return stored("tiny", _build, ("tiny", "layout", "repository", "compiler"))


def rocm_packages(release: str) -> list[Rpm]:
    build = layout.BUILDS[release]
    files = {
        **_binaries(release),
        "include/hip/hip_runtime.h": b"#include <hip/amd_detail/amd_hip_runtime.h>\n",
        "include/hip/amd_detail/amd_hip_runtime.h": f"#define HIP_VERSION_MAJOR {build.major}\n".encode(),
        "include/hsa/hsa.h": b"int probe_hsa_runtime64(void);\n",
        "bitcode/ocml.bc": b"BC\xc0\xde ocml",
        "bitcode/ockl.bc": b"BC\xc0\xde ockl",
    }
    return layout.rocm_packages(build, files)


def system_packages() -> dict[str, Rpm]:
    binaries = _binaries("6.2.0")
    return layout.system_packages({soname: binaries[soname] for soname in SYSTEM_NEEDS}, b"1.0.0\n")


def _build(folder: Path) -> None:
    for place, release in (("el8/6.2", "6.2.0"), ("el9/6.2", "6.2.0"), ("rhel8/7.2.4", "7.2.4")):
        rpms = layout.with_decoys(layout.BUILDS[release], rocm_packages(release))
        if place.startswith("el9"):
            rpms = [
                replace(rpm, release=rpm.release.replace("el8", "el9"), compression="Zstd") for rpm in rpms
            ]
        write_repository(folder / f"amd/rocm/{place}/main", rpms)
    layout.write_almalinux(folder / "almalinux", system_packages())


@cache
def _binaries(release: str) -> dict[str, bytes]:
    major = layout.BUILDS[release].major
    comgr, hip = f"libamd_comgr.so.{2 if major < 7 else 3}", f"libamdhip64.so.{major}"
    hsa, register = "libhsa-runtime64.so.1", "librocprofiler-register.so.0"
    needs = {
        **SYSTEM_NEEDS,
        register: [],
        "librocm-core.so.1": [],
        comgr: ["libtinfo.so.6" if major < 7 else "libzstd.so.1"],
        hsa: ["libelf.so.1", "libdrm.so.2", "libdrm_amdgpu.so.1", "libnuma.so.1", register],
        hip: [hsa, register, *([comgr, "libnuma.so.1"] if major < 7 else [])],
        f"libhiprtc.so.{major}": [],
        "lld": ["libxml2.so.2", "libzstd.so.1"],
    }
    opens = {hip: [comgr], f"libhiprtc.so.{major}": [comgr, "libamdhip64.so"]}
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
    if name == "lld":
        source += 'int main(void) { puts("tiny LLD"); return !probe_lld(); }'
        flags.append("-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib:$ORIGIN/../../../lib")
    elif name not in SYSTEM_NEEDS:
        flags += ["-Wl,--enable-new-dtags,-rpath,$ORIGIN", *(["-Wl,-z,execstack"] if "hip" in name else [])]
    if version := _SYMBOL_VERSIONS.get(probe_name(name).removeprefix("probe_")):
        (folder / "versions").write_text(f"{version} {{ global: probe_*; }};")
        flags.append(f"-Wl,--version-script,{folder / 'versions'}")
    compile_c(
        folder / name, source, links=[folder / each for each in needed], flags=flags, program=name == "lld"
    )

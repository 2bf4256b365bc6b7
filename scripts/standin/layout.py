"""How AMD and AlmaLinux name and arrange their packages, whatever binaries go into them."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from standin.repository import HardLink, Link, Rpm, write_repository

DECOY = b"a decoy: the wrong package was taken\n"


@dataclass(frozen=True)
class Build:
    """One release's build number and upstream versions."""

    release: str
    number: int
    llvm: str
    hip: str
    hsa: str
    comgr: str
    register: str | None

    @property
    def major(self) -> int:
        return int(self.release.split(".")[0])

    @property
    def code(self) -> str:
        return "{}{:02}{:02}".format(*map(int, self.release.split(".")))


BUILDS = {
    "5.4.2": Build("5.4.2", 104, "15.0.0.22506", "5.4.22803", "1.7.0", "2.4.0", None),
    "6.2.0": Build("6.2.0", 66, "18.0.0.24292", "6.2.41133", "1.14.0", "2.8.0", "0.4.0"),
    "7.2.4": Build("7.2.4", 93, "22.0.0.26084", "7.2.53211", "1.18.0", "3.0.0", "0.6.0"),
}

# SONAME: repository, package, version, the real file's name
SYSTEM_PACKAGES = {
    "libnuma.so.1": ("BaseOS", "numactl-libs", "2.0.16", "libnuma.so.1.0.0"),
    "libelf.so.1": ("BaseOS", "elfutils-libelf", "0.190", "libelf-0.190.so"),
    "libtinfo.so.5": ("BaseOS", "ncurses-compat-libs", "6.1", "libtinfo.so.5.9"),
    "libtinfo.so.6": ("BaseOS", "ncurses-libs", "6.1", "libtinfo.so.6.1"),
    "libzstd.so.1": ("BaseOS", "libzstd", "1.4.4", "libzstd.so.1.4.4"),
    "libxml2.so.2": ("BaseOS", "libxml2", "2.9.7", "libxml2.so.2.9.7"),
    "liblzma.so.5": ("BaseOS", "xz-libs", "5.2.4", "liblzma.so.5.2.4"),
    "libdrm.so.2": ("AppStream", "libdrm", "2.4.115", "libdrm.so.2.4.0"),
    "libdrm_amdgpu.so.1": ("AppStream", "libdrm", "2.4.115", "libdrm_amdgpu.so.1.0.0"),
}


def rocm_packages(build: Build, files: dict[str, bytes], more: dict | None = None) -> list[Rpm]:
    """`files` has each library by its SONAME, the programs, and what lies below include/ and bitcode/.

    `more` has the members of further packages.
    """
    llvm = "llvm" if build.major < 6 else "lib/llvm"
    clang = build.llvm.partition(".")[0]
    bitcode = "amdgcn" if build.major < 7 else f"lib/llvm/lib/clang/{clang}/lib/amdgcn"

    def library(stem: str, version: str) -> dict[str, bytes | Link]:
        soname = f"{stem}.so.{version.split('.')[0]}"
        if soname not in files:
            return {}
        real = f"{stem}.so.{version}"
        return {f"lib/{real}": files[soname], f"lib/{soname}": Link(real), f"lib/{stem}.so": Link(soname)}

    def below(folder: str, place: str) -> dict[str, bytes]:
        return {
            place + name.removeprefix(folder): data for name, data in files.items() if name.startswith(folder)
        }

    def package(name: str, version: str, licence: str | None, members: dict, requires: tuple = ()) -> Rpm:
        if licence:
            members = {**members, f"share/doc/{licence}": f"The licence of {name}.\n".encode()}
        placed = {f"opt/rocm-{build.release}/{path}": member for path, member in members.items()}
        build_id = hashlib.sha256(name.encode()).hexdigest()[:40]
        placed[f"usr/lib/.build-id/{build_id[:2]}/{build_id[2:]}"] = Link(f"../../../../{next(iter(placed))}")
        return Rpm(name, f"{version}.{build.code}", f"{build.number}.el8", placed, requires=requires)

    hip_version = f"{build.hip.rpartition('.')[0]}.{build.code}"
    hip = {**library("libamdhip64", hip_version), **library("libhiprtc", hip_version)}
    hip_headers = {**below("include/hip/", "include/hip/"), "share/hip/version": f"{build.hip}\n".encode()}
    hip_headers["lib/cmake/hip/hip-targets.cmake"] = f"lib/libamdhip64.so.{hip_version}\n".encode()
    hipcc = {"bin/hipcc": f'#!/bin/sh\nexec "$(dirname "$0")/../{llvm}/bin/clang++"\n'.encode()}
    if build.major < 6:
        hip_headers |= hipcc
        hip["hip/lib/libamdhip64.so"] = Link("../../lib/libamdhip64.so")
        hip_headers["hip/include/hip/hip_runtime.h"] = DECOY
    linker = {
        f"{llvm}/bin/amdclang++": Link("amdllvm"),
        f"{llvm}/bin/amdllvm": b"#!/bin/sh\necho amdllvm\n",
        f"{llvm}/bin/clang": Link(f"clang-{clang}"),
        f"{llvm}/bin/clang++": Link("clang"),
        f"{llvm}/bin/clang-{clang}": files.get("clang", b"not a compiler"),
        f"{llvm}/bin/flang": Link("flang-that-is-not-there"),
        f"{llvm}/bin/ld.lld": Link("lld"),
        f"{llvm}/bin/lld": files["lld"],
        f"{llvm}/bin/opt": b"not wanted",
        f"{llvm}/lib/clang/{clang}/include/stddef.h": b"typedef unsigned long size_t;\n",
        f"{llvm}/lib/libclang.so": b"not wanted",
    }
    if build.major >= 6:
        linker["llvm"] = Link("./lib/llvm")
    device_libs = below("bitcode/", f"{bitcode}/bitcode/")
    if build.major >= 7:
        device_libs["amdgcn"] = Link(bitcode)
        # The data of a set of hard links comes with its last name, here one that nobody wants.
        linker[f"{llvm}/bin/lld"] = linker[f"{llvm}/bin/wasm-ld"] = HardLink(files["lld"], "lld")
    hsa = library("libhsa-runtime64", f"{build.hsa.rpartition('.')[0]}.{build.code}")
    version_file = {
        ".info/version": f"{build.release}{'' if build.major >= 7 else f'-{build.number}'}\n".encode()
    }
    packages = [
        package(
            "hip-runtime-amd", build.hip, "hip/LICENSE.txt", hip, ("hsa-rocr-dev", "rocm-llvm", "rocminfo")
        ),
        package("hip-devel", build.hip, None, hip_headers, ("rocm-llvm",)),
        package("hsa-rocr", build.hsa, "hsa-runtime64/LICENSE.md", hsa, ("(libnuma1 or numactl-libs)",)),
        package("hsa-rocr-devel", build.hsa, None, below("include/hsa/", "include/hsa/")),
        package("comgr", build.comgr, "amd_comgr/LICENSE.txt", library("libamd_comgr", build.comgr)),
        package("rocm-llvm", build.llvm, "rocm-llvm/LICENSE.TXT", linker),
        package("rocm-device-libs", "1.0.0", "rocm-device-libs/LICENSE.TXT", device_libs),
        package(
            "rocm-core",
            build.release,
            "rocm-core/copyright",
            {**version_file, **library("librocm-core", f"1.0.{build.code}")},
        ),
    ]
    if build.major >= 6:
        packages.append(package("hipcc", "1.1.1", "hipcc/LICENSE.txt", hipcc))
    if build.register:
        register = library("librocprofiler-register", build.register)
        packages.append(
            package("rocprofiler-register", build.register, "rocprofiler-register/LICENSE.md", register)
        )
    for name, members in (more or {}).items():
        packages.append(
            package(name, "1.0.0", None if name.endswith(("-devel", "kdb")) else f"{name}/LICENSE", members)
        )
    return packages


def with_decoys(build: Build, packages: list[Rpm]) -> list[Rpm]:
    """Add the look-alike names of AMD's index. Their files have the right paths and the wrong bytes."""
    suffixes = ["-asan", f"-rpath{build.release}", f"-asan-rpath{build.release}"]
    decoys = [_decoy(rpm, name=rpm.name + suffix) for rpm in packages for suffix in suffixes]
    traps = {"rocm-llvm": ["-devel", "-docs"], "rocprofiler-register": ["-fmt-core"]}
    decoys += [_decoy(rpm, name=rpm.name + suffix) for rpm in packages for suffix in traps.get(rpm.name, ())]
    return sorted([*decoys, *packages], key=lambda rpm: rpm.file_name, reverse=True)


def system_packages(libraries: dict[str, bytes], gpu_names: bytes) -> dict[str, Rpm]:
    """AlmaLinux's packages for the libraries, by name."""
    packages: dict[str, Rpm] = {}
    for soname, data in libraries.items():
        _, name, version, real = SYSTEM_PACKAGES[soname]
        rpm = packages.setdefault(name, Rpm(name, version, "10.el8"))
        rpm.members[f"usr/lib64/{real}"] = data
        rpm.members[f"usr/lib64/{soname}"] = Link(real)
        owner = "ncurses-base" if name.startswith("ncurses") else name
        licence = {f"usr/share/licenses/{owner}/COPYING": f"The licence of {owner}.\n".encode()}
        packages.setdefault(owner, Rpm(owner, version, "10.el8", arch="noarch")).members.update(licence)
        rpm.provides += (f"{soname}()(64bit)",)
    packages["libdrm"].members["usr/share/libdrm/amdgpu.ids"] = gpu_names
    return packages


def write_almalinux(folder: Path, packages: dict[str, Rpm]) -> None:
    """Publish them among older versions, i686 builds, and packages that only need or hide the SONAMEs."""
    sonames = tuple(name for rpm in packages.values() for name in rpm.provides)
    repositories = {
        "BaseOS": [
            Rpm("aaa-user", "1", "1.el8", {"usr/lib64/libnuma.so.1": DECOY}, requires=sonames),
            Rpm("aaa-private", "1", "1.el8", {"usr/lib64/aaa/libdrm.so.2": DECOY}, ("libdrm.so.2()(64bit)",)),
        ],
        "AppStream": [],
    }
    for repository, name in sorted(
        {("BaseOS", "ncurses-base"), *(row[:2] for row in SYSTEM_PACKAGES.values())}
    ):
        if rpm := packages.get(name):
            repositories[repository] += [
                _decoy(rpm, release="11.el8", arch="i686"),
                rpm,
                _decoy(rpm, release="9.el8"),
            ]
    for repository, rpms in repositories.items():
        write_repository(folder / f"8/{repository}/x86_64/os", rpms, below="Packages/")


def _decoy(rpm: Rpm, **changes: str) -> Rpm:
    members = {name: member if isinstance(member, Link) else DECOY for name, member in rpm.members.items()}
    return replace(rpm, members=members, **changes)

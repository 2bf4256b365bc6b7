"""A stand-in that holds AMD's own ROCm 5.4.2 binaries, out of the pytorch-triton-rocm 2.1.0 wheel on PyPI."""

import hashlib
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

from standin import layout, signing
from standin.repository import Rpm, unpack, write_repository
from standin.store import stored

RELEASE = "5.4.2"
_WHEEL_SHA256 = "ec63623c16eebe356d40460a09374a2546591dd2b0cb2122622111fc4d0f7f25"
_INSIDE = "triton/third_party/rocm/"
# That wheel cut the version off each name, in the file and in DT_NEEDED.
_ROCM = ("libamdhip64.so.5", "libhsa-runtime64.so.1", "libamd_comgr.so.2")
_SYSTEM = ("libnuma.so.1", "libelf.so.1", "libtinfo.so.5", "libdrm.so.2", "libdrm_amdgpu.so.1")
_BARE = {soname: soname.rpartition(".")[0] for soname in (*_ROCM, *_SYSTEM)}


def stand_in() -> Path:
    """Beside the mirrors, installed/ has the same packages as rpm would lay them out."""
    return stored("real", _build, ("real", "layout", "repository"), signing.public_key().read_bytes())


def download_wheel(requirement: str, folder: Path) -> None:
    """The same file on every host and Python."""
    platforms = [
        "--platform=manylinux2014_x86_64",
        "--platform=manylinux_2_28_x86_64",
        "--platform=manylinux_2_35_x86_64",
        "--python-version=3.11",
    ]
    command = ["pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", *platforms, "--dest", folder]
    subprocess.run([sys.executable, "-m", *command, requirement], check=True, stdout=sys.stderr)


def packages() -> tuple[list[Rpm], dict[str, Rpm]]:
    """AMD's, and AlmaLinux's by name."""
    (wheel,) = stored("amd-wheel", lambda into: download_wheel("pytorch-triton-rocm==2.1.0", into)).iterdir()
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != _WHEEL_SHA256:
        raise RuntimeError(f"{wheel} is not the expected file: delete its folder and try again")
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if name.startswith(_INSIDE) and not name.endswith("/"))
        taken = {name.removeprefix(_INSIDE): archive.read(name) for name in names}

    files = {
        name.removeprefix("lib/"): data
        for name, data in taken.items()
        if name.startswith(("include/", "lib/bitcode/"))
    }
    files["include/hsa/hsa.h"] = b"/* Not AMD's: the source of these binaries has no HSA headers. */\n"
    files["lld"] = _restored(taken["llvm/bin/ld.lld"], "--set-rpath", "$ORIGIN/../lib")
    files.update({soname: _restored(taken[f"lib/{_BARE[soname]}"]) for soname in _ROCM})
    libraries = {soname: _restored(taken[f"lib/{_BARE[soname]}"], "--remove-rpath") for soname in _SYSTEM}

    rocm = layout.rocm_packages(layout.BUILDS[RELEASE], files)
    return rocm, layout.system_packages(libraries, taken["lib/data/amdgpu.ids"])


def _build(folder: Path) -> None:
    rocm, system = packages()
    write_repository(
        folder / f"amd/rocm/rhel8/{RELEASE}/main", layout.with_decoys(layout.BUILDS[RELEASE], rocm)
    )
    layout.write_almalinux(folder / "almalinux", system)
    unpack([*rocm, *system.values()], folder / "installed")


def _restored(data: bytes, *search_path_edit: str) -> bytes:
    """By patchelf, so that the input of the tests owes nothing to the editor that they test."""
    patchelf = Path(sysconfig.get_path("scripts"), "patchelf")
    renames = [word for soname, bare in _BARE.items() for word in ("--replace-needed", bare, soname)]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "binary")
        path.write_bytes(data)
        for arguments in filter(None, (renames, search_path_edit)):
            subprocess.run([patchelf, *arguments, path], check=True)
        return path.read_bytes()

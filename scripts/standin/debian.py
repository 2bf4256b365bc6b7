"""Debian 12's ROCm 5.2.3, whose HIP reaches comgr only through dlopen. Unpacked, never installed."""

import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from standin.store import stored

_PACKAGES = """
    libamdhip64-5 libamdhip64-dev libamd-comgr2 libhsa-runtime64-1 libhsakmt1 libhiprtc-builtins5
    libllvm15 libedit2 libffi8 libz3-4 libxml2 libicu72 liblzma5 libtinfo6 libbsd0 libmd0
    libnuma1 libelf1 libdrm2 libdrm-amdgpu1 libdrm-common
""".split()  # noqa: SIM905


def is_available() -> bool:
    """apt is asked through this machine's own sources, and the binaries need Debian 12's glibc."""
    system = platform.freedesktop_os_release()
    return (system["ID"], system.get("VERSION_ID")) == ("debian", "12")


def prefix() -> Path:
    return stored("debian", _build, ("debian",)) / "usr"


def _build(folder: Path) -> None:
    unpack(_PACKAGES, folder)


def unpack(packages: list[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # With lists of its own, apt needs no root and changes nothing on the machine.
        Path(scratch, "lists/partial").mkdir(parents=True)
        settings = [f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "APT::Sandbox::User=root"]
        apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
        for arguments in (["update"], ["download", *packages]):
            subprocess.run([*apt, *arguments], cwd=scratch, check=True, stdout=sys.stderr)
        # Debian 12 still ships some libraries in /lib, which on an installed system is a link.
        (folder / "usr/lib").mkdir(parents=True)
        (folder / "lib").symlink_to("usr/lib")
        for package in Path(scratch).glob("*.deb"):
            archive = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], check=True, capture_output=True)
            subprocess.run(
                ["tar", "-x", "--keep-directory-symlink"], input=archive.stdout, cwd=folder, check=True
            )

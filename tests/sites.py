"""Packages that use HIP in each of the ways that exist."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import rocmbundle
from helpers import (
    LOADING_INIT,
    auditwheel_repair,
    install,
    library_calling,
    make_wheel,
    run_python,
)

PATCHELF = shutil.which("patchelf", path=Path(sys.executable).parent)
ATTEMPT = """
result = []
for name in {names!r}:
    try:
        result.append(__import__(name).library.probe__ext())
    except ImportError as error:
        result.append(str(error))
"""


def for_wsl(root, folder):
    """A copy of an installed ROCm whose HSA knows of /dev/dxg."""
    copy = shutil.copytree(root, folder / "for WSL", symlinks=True)
    with open(copy / "lib/libhsa-runtime64.so.1", "ab") as hsa:
        hsa.write(b"libdxcore.so")
    return copy


class Site:
    """A site-packages folder, and ways to put each kind of user of HIP into it."""

    def __init__(self, folder, installed):
        self.path, self._scratch, self._installed = folder / "site", folder, installed

    def root(self, release):
        return self._installed / f"opt/rocm-{release}"

    def _wheel(self, name, release, links=("amdhip64",), **details):
        libraries = [rocmbundle.Root(self.root(release)).library(each) for each in links]
        files = {f"{name}/__init__.py": LOADING_INIT, f"{name}/_ext.so": library_calling(*libraries)}
        return make_wheel(self._scratch, files, name=name, **details)

    def ours(self, name, release, **details):
        install(rocmbundle.vendor(self._wheel(name, release, **details), rocm=release), self.path)
        return self.path / name / "third_party/rocm/lib"

    def renamed(self, name, release):
        libraries = f"{self.root(release)}/lib:{self._installed}/usr/lib64"
        install(auditwheel_repair(self._wheel(name, release), name, LD_LIBRARY_PATH=libraries), self.path)

    def torch(self, release, *, without=None, claims=None, component="hip"):
        """With bare names, both of the files and in DT_NEEDED."""
        bundle = rocmbundle.fetch(rocm=release, component=component, dest=self._scratch / "for torch").path
        folder = self.path / "torch/lib"
        folder.mkdir(parents=True)
        bare = {os.readlink(path): path.name for path in bundle.glob("lib/*.so") if path.is_symlink()}
        renames = [word for pair in bare.items() for word in ("--replace-needed", *pair)]
        for path in bundle.glob("lib/*.so.*"):
            if not (without and without in path.name):
                shutil.copy(path, folder / bare.get(path.name, path.name))
        extension = library_calling(
            folder / "libamdhip64.so", flags=["-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib"]
        )
        (folder.parent / "_ext.so").write_bytes(extension)
        for path in (*folder.iterdir(), folder.parent / "_ext.so"):
            subprocess.run([PATCHELF, *renames, path], check=True)
        # The tiny HIP opens comgr by its SONAME, where the real one has it in DT_NEEDED too.
        comgr = b'ctypes.CDLL(os.path.join(__path__[0], "lib/libamd_comgr.so"))\n'
        (folder.parent / "__init__.py").write_bytes(LOADING_INIT + comgr)
        (folder.parent / "version.py").write_text(f"hip: str = '{claims or release}-dd7f95766'\n")
        return folder

    def sdk(self):
        """As AMD's wheel has it, with no bare names."""
        sdk = rocmbundle.fetch(rocm="7.14", component="hip", dest=self.path / "_rocm_sdk_core").path
        for path in (*sdk.glob("lib/*.so"), sdk / "bundle.json"):
            path.unlink()
        (sdk / "__init__.py").touch()
        return sdk / "lib"

    def run(self, code, **options):
        """The result, and the folders from which HIP and HSA are mapped."""
        result, mapped = run_python(code, site=self.path, **options)
        is_runtime = ("libamdhip64", "libhsa-runtime64", "libamd_comgr")
        return result, {
            path.parent for path in mapped if path.name.startswith(is_runtime) and path.stat().st_size > 2000
        }

    def imports(self, *names, **options):
        return self.run(ATTEMPT.format(names=names), **options)

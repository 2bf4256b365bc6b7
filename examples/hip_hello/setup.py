"""An ordinary HIP build, which knows nothing of rocmbundle: ROCM_PATH=$(rocmbundle path) pip wheel ."""

import os
from pathlib import Path

from setuptools import Extension, setup

rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
folders = [rocm / "lib", rocm / "lib/x86_64-linux-gnu"]
# Early 5.x releases export hiprtc from libamdhip64 itself.
has_hiprtc = any((folder / "libhiprtc.so").exists() for folder in folders)

extension = Extension(
    "hip_hello._native",
    ["native.c"],
    define_macros=[("__HIP_PLATFORM_AMD__", "1")],
    include_dirs=[str(rocm / "include")],
    library_dirs=list(map(str, folders)),
    libraries=["hiprtc", "amdhip64"] if has_hiprtc else ["amdhip64"],
)
setup(ext_modules=[extension])

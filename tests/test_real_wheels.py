"""Other projects' ROCm wheels from PyPI."""

import zipfile

import pytest

from rocmbundle.elf.offload import gpu_targets
from rocmbundle.elf.reader import read_elf
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.manylinux import stays_on_host
from standin import real
from standin.store import stored

pytestmark = pytest.mark.real

# The components that each links to, and some of the GPUs that it has code for.
WHEELS = {
    "cupy-rocm-5-0==13.3.0": (
        "hip hipblas hipfft hiprand hipsparse rccl rocblas rocfft rocsolver roctx",
        "gfx803 gfx1012",
    ),
    "cupy-rocm-7-0==14.2.0": (
        "hip hipblas hipfft hiprand hipsparse rccl rocblas rocfft rocsolver roctracer roctx",
        "gfx908 gfx950 gfx1201",
    ),
    "cyllama-rocm==0.2.18": ("hip hipblas rocblas", "gfx90a gfx942 gfx1100"),
    "gafime-rocm==0.4.7": ("hip", "gfx90a gfx1032 gfx1151"),
}


@pytest.fixture(scope="session", params=WHEELS)
def foreign(request):
    (path,) = stored(
        f"wheel-{request.param.replace('==', '-')}", lambda into: real.download_wheel(request.param, into)
    ).iterdir()
    return path, *(text.split() for text in WHEELS[request.param])


def test_each_needed_library_has_a_component_and_the_gpus_are_found(foreign, tmp_path):
    path, components, gpus = foreign
    needed, held, targets = set(), {"libgomp.so.1"}, set()

    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if ".so" in name):
            (copy := tmp_path / "binary").write_bytes(archive.read(name))
            needed.update(read_elf(copy).needed)
            held.add(name.rpartition("/")[2])
            targets |= gpu_targets(copy, name)

    outside = [name for name in needed - held if not stays_on_host(name)]
    assert sorted({catalogue().component_of(name) or name for name in outside}) == components
    assert targets >= set(gpus)

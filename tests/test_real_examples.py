"""The examples that use the build hook, with real compilers and runtimes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import audited_tag, install, members_of, needs_programs, run_python
from standin import debian, real, toolchain, wheels

pytestmark = pytest.mark.real

AMDGPU = (224).to_bytes(2, "little").hex()  # as ELF numbers the machine


@pytest.fixture(scope="session")
def triton():
    """The last but one that needs ROCm's linker."""
    if sys.version_info >= (3, 14):
        pytest.skip("Triton 3.3 has no wheel for this Python")
    return [wheels.wheel("triton==3.3.1"), wheels.wheel("setuptools")]


@pytest.fixture(scope="session")
def mirrors():
    return {real.RELEASE: real.stand_in(), toolchain.RELEASE: debian.is_available() and toolchain.stand_in()}


def build(example, release, mirrors, tmp_path):
    shutil.copytree(wheels.CHECKOUT / "examples" / example, Path(), dirs_exist_ok=True)
    os.environ["ROCMBUNDLE_MIRROR"] = str(mirrors[release] / "amd")
    os.environ["ROCMBUNDLE_OS_MIRROR"] = str(mirrors[release] / "almalinux")
    command = [sys.executable, "-m", "build", "--no-isolation", "-o", "out", f"-Crocmbundle.rocm={release}"]
    subprocess.run(command, check=True)
    shutil.rmtree(tmp_path / "cache")
    (wheel,) = Path("out").glob("*.whl")
    return wheel


@needs_programs("cmake", "perl", "g++")
@pytest.mark.skipif(not debian.is_available() and not os.environ.get("CI"), reason="needs Debian 12")
def test_the_hip_kernel_is_compiled_by_a_downloaded_compiler_and_reaches_hip(mirrors, tmp_path):
    wheel = build("hip_saxpy", toolchain.RELEASE, mirrors, tmp_path)

    members = members_of(wheel)
    assert all(
        b"amdgcn-amd-amdhsa--" + gpu in members["hip_saxpy/libsaxpy.so"] for gpu in (b"gfx90a", b"gfx1030")
    )
    assert not [name for name in members if "/bin/" in name]
    assert not [name for name, data in members.items() if bytes(tmp_path) in data]
    site = install(wheel, tmp_path / "site")
    code = "import hip_saxpy\ntry: result = hip_saxpy.saxpy(2, [1], [3])\n"
    code += "except RuntimeError as error: result = str(error)"
    result, mapped = run_python(code, site=site)
    assert result == ([5] if os.path.exists("/dev/kfd") else "hipErrorNoDevice")
    assert site / "hip_saxpy/third_party/rocm/lib/libamdhip64.so.5" in mapped


def test_the_triton_package_compiles_its_kernel_only_with_the_linker_that_it_carries(
    mirrors, triton, tmp_path
):
    wheel = build("triton_add", real.RELEASE, mirrors, tmp_path)

    assert audited_tag(wheel) in wheel.name
    site = install(wheel, tmp_path / "site")
    for each in triton:
        install(each, site)
    start = "import os, triton_add\n"
    variables = {"TRITON_CACHE_DIR": str(tmp_path / "triton"), "PATH": os.defpath}
    if not os.path.exists("/usr/bin/ld.lld"):
        without = "del os.environ['TRITON_HIP_LLD_PATH']\ntry: triton_add.compile_for()\n"
        result, _ = run_python(
            f"{start}{without}except Exception as e: result = str(e)", site=site, env=variables
        )
        assert "ld.lld not found" in result
    code = f"{start}result = triton_add.compile_for('gfx90a')[18:20].hex()"
    assert run_python(code, site=site, env=variables)[0] == AMDGPU
    shutil.rmtree(site)

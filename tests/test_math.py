"""The math libraries, and their data for some GPUs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    BUNDLE,
    CALL_EXTENSION,
    LOADING_INIT,
    description_in,
    fat_library,
    install,
    library_calling,
    make_wheel,
    members_of,
    mirror_of,
    offload_bundle,
    package_named,
    run_python,
    snapshot,
)
from rocmbundle.model.manifests import catalogue
from rocmbundle.usecases.doctor import diagnose
from sites import Site
from standin import math, repository, tiny
from standin.compiler import compile_c

MATH = [
    name for name, component in catalogue().components.items() if component.is_math and name != "aotriton"
]
DATA = (
    "lib/rocblas/",
    "lib/hipblaslt/",
    "lib/hipsparselt/",
    "share/miopen/",
    ".kpack/blas",
    ".kpack/fft",
    ".kpack/solver",
)


def data_in(names):
    return {name for name in names if name.startswith(DATA)}


def files_of(root):
    return set(json.loads((root.path / "bundle.json").read_bytes())["files"])


def expected(libraries, *gpus):
    return {name for library in libraries for gpu in (None, *gpus) for name in math.data(library, gpu)}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """6.2 as it is installed, with every package."""
    folder = tmp_path_factory.mktemp("whole")
    rpms = [*tiny.rocm_packages("6.2.0", with_math=True), *tiny.system_packages().values()]
    for rpm in rpms:
        rpm.members = {name: member for name, member in rpm.members.items() if ".build-id" not in name}
    repository.unpack(rpms, folder)
    return folder / "opt/rocm-6.2.0"


@pytest.fixture
def blas_wheel(tmp_path, whole):
    def make(*gpus, links="libhipblas.so.2", name="demo"):
        files = {
            f"{name}/__init__.py": LOADING_INIT,
            f"{name}/_ext.so": library_calling(whole / "lib" / links),
        }
        kernels = {f"{name}/kernels.so": fat_library(offload_bundle(gpus))} if gpus else {}
        return make_wheel(tmp_path / "dist", {**files, **kernels}, name=name)

    return make


@pytest.mark.parametrize(
    ("release", "distro"),
    [("6.2", "el8"), ("6.2", "jammy"), ("7.2.4", "el8"), ("7.14", "el8"), ("10.2", "noble")],
)
def test_every_library_of_every_generation_loads_with_its_data_and_headers(tmp_path, release, distro):
    root = rocmbundle.fetch(rocm=release, distro=distro, os_libs="repo", component=[*MATH, "headers"])
    moved = root.path.rename(tmp_path / "moved")

    calls = (f"ctypes.CDLL('{moved}/lib/lib{name}.so').probe_{name}()" for name in math.LIBRARIES)
    code = f"import ctypes; result = [{', '.join(calls)}]"
    assert run_python(code)[0] == [1] * len(math.LIBRARIES)
    files = files_of(rocmbundle.Root(moved))
    assert files >= expected(math.LIBRARIES, *math.GPUS)
    assert {f"{name}.h" for name in math.LIBRARIES} <= {Path(name).name for name in files}
    for helper in moved.glob("lib/rocfft/*/rocfft_rtc_helper"):
        assert subprocess.run([helper], env={}, capture_output=True).returncode == 0


def test_what_a_library_links_to_is_pulled_in_and_nothing_else(server):
    root = rocmbundle.fetch(rocm="6.2", component="hipblas", gpu="MI200")

    assert data_in(files_of(root)) == expected(["rocblas", "hipblaslt"], "gfx90a")
    assert [name for name in math.LIBRARIES if root.find(name)] == [
        "hipblaslt",
        "rocblas",
        "rocsolver",
        "hipblas",
    ]
    assert not [path for path in server.requests if "-devel" in path or "fft" in path]


@pytest.mark.parametrize(
    ("release", "own"), [("6.2", {"share/miopen/db/gfx942.kdb"}), ("7.14", {".kpack/blas_lib_gfx942.kpack"})]
)
def test_no_package_of_another_gpu_is_downloaded(server, release, own):
    root = rocmbundle.fetch(rocm=release, component="miopen", gpu="gfx942:xnack-")

    assert data_in(files_of(root)) == expected(["rocblas", "hipblaslt", "MIOpen"], "gfx942") | own
    assert {"gfx942" in path for path in server.requests if "gfx" in path} == {True}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (
            ["--component", "hipblaslt", "--gpu", "gfx908"],
            1,
            "error: in ROCm 6.2.0:\n  hipblaslt has no lib/hipblaslt/* for gfx908",
        ),
        (
            ["--component", "rocblas", "--gpu", "gfx908"],
            0,
            "warning: hipblaslt has no lib/hipblaslt/* for gfx908",
        ),
        (
            ["--component", "miopen", "--gpu", "gfx1100"],
            0,
            "warning: miopen has no share/miopen/db/*.kdb for gfx1100",
        ),
        (["--component", "rocblas", "--gpu", "gfx94x"], 0, "Fetched"),
        (
            ["--component", "rocfft", "--gpu", "gfx950", "--rocm", "7.14"],
            1,
            "rocfft has no .kpack/fft_lib* for gfx950",
        ),
    ],
    ids=["asked for", "pulled in", "only saves time", "a family", "kpack"],
)
def test_only_required_data_of_a_named_gpu_fails_the_build(cli, arguments, status, words):
    outcome = cli("fetch", "--rocm", "6.2", *arguments)

    assert (outcome.status, words in outcome.err) == (status, True), outcome.err
    assert Path("third_party/rocm").exists() == (status == 0)


def test_other_gpus_make_another_bundle_but_not_for_hip_alone(cli):
    fetch = ["fetch", "--rocm", "6.2", "--component"]
    for component, is_same in (("hip", True), ("rocblas", False)):
        cli(*fetch, component, "--gpu", "gfx90a")
        assert "already holds" in cli(*fetch, component, "--gpu", "MI250X").err
        assert ("already holds" in cli(*fetch, component, "--gpu", "none").err) == is_same
    assert data_in(files_of(rocmbundle.resolve())) == expected(["rocblas", "hipblaslt"])


def test_a_wheel_gets_the_data_of_the_gpus_that_it_has_code_for(cli, blas_wheel, tmp_path):
    outcome = cli("vendor", blas_wheel("gfx942:xnack+", "gfx1201"), "--rocm", "6.2")

    assert "The wheel has code for gfx1201, gfx942" in outcome.err
    assert "warning: rocblas has no lib/rocblas/* for gfx1201" in outcome.err
    description = description_in(outcome.out.strip())
    assert (description["components"], description["gpus"]) == (
        ["hip", "hsa", "hipblas"],
        ["gfx1201", "gfx942"],
    )
    assert data_in(description["files"]) == expected(["rocblas", "hipblaslt"], "gfx942")
    assert run_python(CALL_EXTENSION, site=install(outcome.out.strip(), tmp_path / "site"))[0] == 1
    assert members_of(rocmbundle.vendor(outcome.out.strip(), wheel_dir="again")) == members_of(
        outcome.out.strip()
    )


@pytest.mark.parametrize("gpus", [[], ["gfx942", "amdgcnspirv"]], ids=str)
def test_a_wheel_with_code_for_no_particular_gpu_gets_all(blas_wheel, gpus):
    files = description_in(rocmbundle.vendor(blas_wheel(*gpus), rocm="6.2"))["files"]

    assert data_in(files) == expected(["rocblas", "hipblaslt"], *math.GPUS)


def test_a_download_a_fuller_bundle_and_an_install_give_the_same_data(cli, blas_wheel, whole):
    wheel = blas_wheel("gfx90a")
    downloaded = rocmbundle.vendor(wheel, rocm="6.2", gpu="gfx942", wheel_dir="a")
    rocmbundle.fetch(rocm="6.2", component="hipblas", gpu="gfx90a")
    assert "has the data of --gpu gfx90a only" in cli("vendor", wheel, "--gpu", "gfx942", "--rocm", "6.2").err
    rocmbundle.fetch(rocm="6.2", component="hipblas,miopen")

    assert rocmbundle.vendor(wheel, gpu="gfx942", wheel_dir="b").read_bytes() == downloaded.read_bytes()
    os.environ.update(ROCMBUNDLE_ROOT=str(whole), LD_LIBRARY_PATH=f"{whole}/../../usr/lib64")
    installed = rocmbundle.vendor(wheel, gpu="gfx942", wheel_dir="c")
    assert data_in(description_in(installed)["files"]) == data_in(description_in(downloaded)["files"])
    assert f"{BUNDLE}/share/doc/rocblas/LICENSE" in members_of(installed)


def test_a_lock_has_the_gpus_and_the_packages_that_are_pulled_in(cli, server, tmp_path):
    rocmbundle.lock(rocm="7.14", component="miopen", gpu="gfx90a,gfx942")
    unlocked = snapshot(rocmbundle.fetch(dest="a", gpu="gfx942").path)
    shutil.rmtree(tmp_path / "cache")
    server.requests.clear()

    assert snapshot(rocmbundle.fetch(dest="b", gpu="gfx942", locked=True).path) == unlocked
    assert {Path(path).suffix for path in server.requests} == {".rpm"}
    assert cli("lock", "--check").status == cli("fetch", "--locked").status == 0
    refused = cli("fetch", "--locked", "--gpu", "gfx1100").err
    assert "it is for --gpu gfx90a,gfx942, not gfx1100" in refused
    assert "--gpu gfx1100,gfx90a,gfx942`" in refused
    assert cli("fetch", "--locked", "--gpu", "all").status == 1


def test_offline_the_packages_of_one_gpu_do_not_pass_for_all(cli, server):
    fetch = ["fetch", "--rocm", "7.14", "--component", "rocblas", "--force"]
    cli(*fetch, "--gpu", "gfx942")

    assert cli(*fetch, "--offline", "--gpu", "gfx942").status == 0
    assert "the cache lacks" in cli(*fetch, "--offline").err
    assert cli(*fetch).status == cli(*fetch, "--offline", "--gpu", "gfx90a").status == 0


def test_verify_and_doctor_look_for_the_data_too(cli, tmp_path):
    root = rocmbundle.fetch(rocm="6.2", component="rocblas", gpu="gfx90a")
    node = tmp_path / "top/sys/class/kfd/kfd/topology/nodes/1/properties"
    node.parent.mkdir(parents=True)
    node.write_text("simd_count 4\ngfx_target_version 110000\n")

    found = [str(check) for check in diagnose("python3", os.environ, tmp_path / "top")]

    assert [
        line
        for line in found
        if line.startswith("problem  GPU data: rocblas has no lib/rocblas/* for gfx1100")
    ]
    assert "ok       GPU data" in cli("verify", root.path).out
    for path in root.path.glob("lib/rocblas/library/*gfx90a*"):
        path.unlink()
    assert "problem  GPU data: rocblas" in cli("verify", root.path).out


def test_a_library_that_pytorch_lacks_links_to_those_that_it_has(blas_wheel, tmp_path, installed):
    site = Site(tmp_path, installed)
    install(rocmbundle.vendor(blas_wheel(), rocm="6.2"), site.path)
    theirs = site.torch("6.2.0", component="rocblas")

    result, mapped = run_python("import torch, demo; result = demo.library.probe__ext()", site=site.path)

    folders = {path.name.partition(".")[0]: path.parent for path in sorted(mapped)}
    assert (result, folders["libhipblas"]) == (1, site.path / BUNDLE / "lib")
    assert {path.parent for path in mapped if path.name.startswith("librocblas")} == {theirs}


def test_atlas_is_found_in_its_own_folder(tmp_path, stand_in):
    atlas = compile_c(tmp_path / "libsatlas.so.3", "")
    rpms = tiny.rocm_packages("6.2.0", with_math=True)
    members = package_named(rpms, "hipsolver").members
    (name,) = (name for name in members if name.endswith("libhipsolver.so.0.0"))
    members[name] = compile_c(tmp_path / "libhipsolver.so.0", "", links=[atlas]).read_bytes()
    system = shutil.copytree(stand_in / "almalinux", tmp_path / "almalinux")
    files = {"usr/lib64/atlas/libsatlas.so.3": atlas.read_bytes()}
    packages = [
        *tiny.system_packages().values(),
        repository.Rpm("atlas", "3", "1.el8", files, ("libsatlas.so.3()(64bit)",)),
    ]
    mirror_of(packages, system, "8/BaseOS/x86_64/os")

    root = rocmbundle.fetch(
        rocm="6.2", component="hipsolver", mirror=mirror_of(rpms, tmp_path), os_mirror=system
    )

    assert list(root.path.glob("lib/libsatlas-*.so.3"))


def test_a_compiler_and_the_data_of_a_math_library_go_together():
    root = rocmbundle.fetch(rocm="6.2", component="compiler,rocblas,rocfft", gpu="gfx942")

    assert {*math.data("rocblas", "gfx942"), "lib/rocfft/1.0.28/rocfft_rtc_helper", "bin/hipcc"} <= {
        *files_of(root)
    }


def test_data_that_shares_a_file_in_the_cache_comes_out_whole_under_every_name(tmp_path):
    rpms = tiny.rocm_packages("6.2.0", with_math=True)
    files = {f"lib/rocblas/library/{size}_gfx942.co": os.urandom(size) for size in (0, 1, 5000, 1_500_000)}
    links = {
        "lib/rocblas/alias.co": "library/5000_gfx942.co",
        "include/rocblas/x.h": "../../lib/rocblas/alias.co",
    }
    members = files | {name: repository.Link(target) for name, target in links.items()}
    package_named(rpms, "rocblas").members |= {
        f"opt/rocm-6.2.0/{name}": each for name, each in members.items()
    }
    options = {"rocm": "6.2", "component": "rocblas,headers", "mirror": mirror_of(rpms, tmp_path)}
    files |= dict.fromkeys(links, files["lib/rocblas/library/5000_gfx942.co"])

    cold = rocmbundle.fetch(dest="cold", **options)
    largest = max(tmp_path.glob("cache/*/packages/*/*/data"), key=os.path.getsize)
    largest.write_bytes(largest.read_bytes()[::-1])

    for root in (
        cold,
        rocmbundle.fetch(dest="after damage", **options),
        rocmbundle.fetch(dest="warm", **options),
    ):
        assert {name: (root.path / name).read_bytes() for name in files} == files

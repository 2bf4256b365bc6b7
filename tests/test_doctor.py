"""`rocmbundle doctor`, on trees that stand for /sys and /dev."""

import errno
import grp
import json
import os
import sys
import venv
from pathlib import Path

import pytest

import rocmbundle
from helpers import run_python
from rocmbundle.usecases.doctor import diagnose
from sites import Site, for_wsl

NODES = "sys/class/kfd/kfd/topology/nodes"
PCI = {
    "sys/bus/pci/devices/0000:03:00.0/vendor": "0x1002\n",
    "sys/bus/pci/devices/0000:03:00.0/class": "0x120000\n",
}
DEVICES = {"dev/kfd": "", "dev/dri/renderD128": ""}


def driver(target=90010):
    return {
        f"{NODES}/0/properties": "cpu_cores_count 64\nsimd_count 0\ngfx_target_version 0\n",
        f"{NODES}/1/properties": f"simd_count 440\ngfx_target_version {target}\ndrm_render_minor 128\n",
    }


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def doctor(tmp_path):
    """The problems, and all lines."""

    def run(files=None, python=sys.executable, **variables):
        write(tmp_path / "top", {**driver(), **DEVICES} if files is None else files)
        os.environ.update(variables)
        checks = diagnose(python, os.environ, tmp_path / "top")
        assert all(check.remedy for check in checks if check.status == "problem")
        return [str(check) for check in checks if check.status == "problem"], "\n".join(map(str, checks))

    return run


@pytest.fixture
def site(tmp_path, installed):
    venv.create(tmp_path / "venv", symlinks=True)
    site = Site(tmp_path, installed)
    (site.path,), site.python = tmp_path.glob("venv/lib/*/site-packages"), str(tmp_path / "venv/bin/python")
    return site


def test_a_machine_that_is_in_order_has_no_problem(doctor, bundle):
    problems, text = doctor()

    assert (problems, "amdgpu is loaded, with gfx90a" in text) == ([], True)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "driver: this machine has no AMD GPU"),
        (PCI, "driver: there is an AMD GPU, but amdgpu is not loaded"),
        ({f"{NODES}/0/properties": "simd_count 0\n"}, "offers no GPU for compute"),
        ({**driver(), ".dockerenv": ""}, "container: /dev/kfd has not been passed in"),
        ({**driver(), "run/.containerenv": "", "dev/kfd": ""}, "container: /dev/dri/renderD128 has not"),
        ({**driver(), f"{NODES}/1/properties": "", ".dockerenv": ""}, "container: /dev/kfd"),
        (driver(), "devices: /dev/kfd: No such file"),
        ({"dev/dxg": ""}, "WSL2: there is no HSA runtime for WSL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_of_the_machine_is_told_apart(doctor, bundle, files, words):
    (problem,), _ = doctor(files)

    assert words in problem


def test_wsl2_is_in_order_only_with_an_hsa_that_is_made_for_it(doctor, installed, tmp_path):
    ordinary = installed / "opt/rocm-6.2.0"
    assert "no HSA runtime for WSL" in doctor({"dev/dxg": ""}, ROCM_PATH=str(ordinary))[0][0]

    problems, text = doctor({"dev/dxg": ""}, ROCM_PATH=str(for_wsl(ordinary, tmp_path)))

    assert (problems, "for WSL/lib/libhsa-runtime64.so.1" in text) == ([], True)


def test_no_permission_gives_the_group(tmp_path, project, bundle):
    write(tmp_path / "top", {**driver(), **DEVICES})
    (tmp_path / "top/dev/kfd").chmod(0)
    code = "from pathlib import Path; from rocmbundle.usecases.doctor import diagnose\n"
    code += f"result = str(diagnose(sys.executable, {{}}, Path('{tmp_path}/top'))[1])"
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []

    text, _ = run_python(code, cwd=project, prefix=as_anyone)

    assert f"belongs to the group {grp.getgrgid(os.getgid()).gr_name} ({os.getgid()})" in text


def test_a_device_that_a_cgroup_bars_is_not_put_down_to_a_group(doctor, bundle, monkeypatch):
    def barred(path, *arguments, real=os.open):
        if str(path).endswith("dev/kfd"):
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return real(path, *arguments)

    monkeypatch.setattr(os, "open", barred)

    assert "container: /dev/kfd" in doctor()[0][0]


@pytest.mark.parametrize(
    ("target", "override", "words"),
    [
        (100301, None, "does not know gfx1031"),
        (100301, "10.3.0", None),
        (100301, " 10.3.0\r", None),
        (100301, "11.0.0", "means gfx1100, whose code a gfx1031 cannot run"),
        (100301, "10.3.2", "does not know gfx1032"),
        (90006, "9.0.10", "whose code a gfx906 cannot run"),
        (90010, "", "'' is not a version"),
        (90010, "gfx90a", "'gfx90a' is not a version"),
    ],
)
def test_a_gpu_that_the_bundle_lacks_and_a_bad_override_are_named(doctor, bundle, target, override, words):
    with bundle.library("amd_comgr").open("ab") as comgr:
        comgr.write(b"amdgcn-amd-amdhsa--gfx90a\0amdgcn-amd-amdhsa--gfx1030\0")
    variables = {} if override is None else {"HSA_OVERRIDE_GFX_VERSION": override}

    problems, _ = doctor({**driver(target), **DEVICES}, **variables)

    assert words in problems[0] if words else problems == []


def test_a_rocm_path_that_is_not_used_is_named(doctor, installed):
    assert "there is no ROCm" in doctor()[0][0]
    assert "$ROCM_PATH: '/gone' does not exist" in doctor(ROCM_PATH="/gone")[0][-1]
    assert doctor(ROCM_PATH=f"{installed}/opt/rocm-7.2.4/")[0] == []
    bundle = rocmbundle.fetch(rocm="6.2")
    assert f"is shadowed by {bundle.folder}" in doctor()[0][0]


def test_which_of_several_runtimes_wins(doctor, site):
    site.ours("a", "6.2.0"), site.ours("b", "6.2.0")
    problems, text = doctor(python=site.python)
    assert (problems, "a and b share the runtime of whichever is imported first" in text) == ([], True)

    torch = site.torch("6.2.0")
    problems, text = doctor(python=site.python)
    assert (problems, f"a uses {torch}/libamdhip64.so (ROCm 6.2)" in text) == ([], True)

    site.ours("c", "7.2.4"), site.renamed("d", "6.2.0")
    problems = "\n".join(doctor(python=site.python)[0])
    assert "torch and c cannot share a runtime" in problems
    assert "is renamed and sees no GPU" in problems


def test_what_triton_lacks_is_named(doctor, site, bundle, tmp_path):
    write(site.path, {"triton/__init__.py": "__version__ = '3.5.1'\nraise SystemExit('imported')"})
    assert doctor(python=site.python)[0] == []

    (bundle.path / ".info/version").write_text("6.1.2")
    too_old, no_compiler = doctor(python=site.python, PATH=str(tmp_path))[0]

    assert "only through the HIP of ROCm 6.2 or later, and this is 6.1.2" in too_old
    assert "there is no gcc or clang" in no_compiler


@pytest.mark.skipif(Path("/sys/class/kfd").exists(), reason="this machine has a GPU")
def test_the_command_fails_on_a_problem(cli, bundle):
    outcome = cli("doctor", "--json")

    assert (outcome.status, json.loads(outcome.out)["checks"][0]["topic"]) in ((1, "driver"), (1, "WSL2"))
    assert cli("doctor", "--python", "/none").status == 2

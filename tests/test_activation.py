"""One runtime in a process. Each check runs in a child."""

import os
import shutil
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    needs_namespaces,
    run_python,
)
from sites import ATTEMPT, Site, for_wsl
from standin.compiler import compile_c


@pytest.fixture
def site(tmp_path, installed):
    return Site(tmp_path, installed)


def assert_names_both(message, first, second):
    assert "only one ROCm runtime" in message
    assert "separate processes" in message
    for part in (*first, *second):
        assert str(part) in message


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_two_wheels_of_one_release_share_the_runtime_of_the_first(site, order):
    folders = {name: site.ours(name, "6.2.0") for name in order}

    assert site.imports(*order) == ([1, 1], {folders[order[0]]})


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_the_second_of_two_wheels_of_different_releases_raises_each_time(site, order):
    folders = {"a": site.ours("a", "6.2.0"), "b": site.ours("b", "7.2.4")}

    (first, second, again), mapped = site.imports(*order, order[1])

    assert (first, mapped, again) == (1, {folders[order[0]]}, second)
    assert_names_both(second, [folders["a"], "ROCm 6.2.0"], [folders["b"], "ROCm 7.2.4"])


@pytest.mark.parametrize("order", [("a", "torch"), ("torch", "a"), ("a",)])
def test_a_compatible_pytorch_is_preferred_without_being_imported(site, order):
    site.ours("a", "6.2.0")
    theirs = site.torch("6.2.0")

    assert site.imports(*order) == ([1] * len(order), {theirs})
    code = "import a, os; result = ['torch' in sys.modules, os.getenv('TRITON_LIBHIP_PATH')]"
    assert site.run(code)[0] == [False, None]


@pytest.mark.parametrize("order", [("a", "torch"), ("torch", "a")])
def test_whichever_comes_second_of_ours_and_another_pytorch_raises(site, order):
    folders = {"a": site.ours("a", "6.2.0"), "torch": site.torch("7.2.4")}

    (first, second), mapped = site.imports(*order)

    assert (first, mapped) == (1, {folders[order[0]]})
    assert_names_both(second, [folders["a"], "ROCm 6.2.0"], [folders["torch"], "ROCm 7.2"])


def test_another_pytorch_that_is_only_looked_for_does_no_harm(site):
    ours, theirs = site.ours("a", "6.2.0"), site.torch("7.2.4")
    code = "import a, importlib.util as u; result = a.library.probe__ext(), u.find_spec('torch').origin"

    assert site.run(code) == ([1, f"{theirs.parent}/__init__.py"], {ours})


@pytest.mark.parametrize("order", [("a", "other"), ("other", "a")])
def test_whichever_comes_second_of_ours_and_a_renamed_copy_raises(site, order):
    ours = site.ours("a", "6.2.0")
    site.renamed("other", "6.2.0")

    (_, second), mapped = site.imports(*order)

    assert mapped == {ours if order[0] == "a" else site.path / "other.libs"}
    assert_names_both(second, [ours], ["other.libs/libamdhip64-", "renamed"])


def test_a_hip_that_lacks_a_needed_symbol_version_is_not_compatible(site, tmp_path):
    ours = site.ours("a", "6.2.0")
    (tmp_path / "versions").write_text("hip_4.1 { global: *; };")
    older = compile_c(
        tmp_path / "older/libamdhip64.so.6", "", flags=[f"-Wl,--version-script,{tmp_path}/versions"]
    )

    (message,), _ = site.run(f"import ctypes; ctypes.CDLL('{older}')" + ATTEMPT.format(names=["a"]))

    assert_names_both(message, [ours], [older, "lacks the symbol version hip_4.2"])


@pytest.mark.parametrize(("claims", "is_adopted"), [("6.2.41133", True), ("6.1.40093", False)])
def test_a_library_that_the_other_lacks_is_ours_only_within_one_series(site, claims, is_adopted):
    ours = site.ours("a", "6.2.0", links=["amdhip64", "rocm-core"])
    theirs = site.torch("6.2.0", without="rocm-core", claims=claims)

    (first, second), mapped = site.imports("a", "torch")

    assert (first, mapped) == (1, {theirs if is_adopted else ours})
    assert second == 1 if is_adopted else "lacks librocm-core.so.1" in second


def test_hip_does_not_bind_to_the_hsa_of_another_release(site):
    site.ours("a", "7.2.4", links=["hsa-runtime64"])
    site.ours("b", "6.2.0")

    assert "HIP and HSA must be of one release" in site.imports("a", "b")[0][1]


def test_a_wheel_that_only_uses_triton_takes_a_pytorch_of_any_release(site):
    site.ours("a", "6.2.0", links=[], requires=["triton"])
    theirs = site.torch("7.2.4")

    for order in (("a", "torch"), ("torch", "a")):
        assert site.imports(*order) == ([1, 1], {theirs})


@pytest.mark.parametrize("release", ["7.2.4", "6.2.0"])
def test_amds_sdk_is_preferred_if_it_is_compatible_and_else_kept_out(site, release):
    ours = site.ours("a", release)
    sdk = site.sdk().parent
    (site.path / "rocm_sdk.py").write_text("from a import library")

    (first, second), mapped = site.imports("a", "rocm_sdk")

    assert (first, mapped) == (1, {sdk / "lib" if release == "7.2.4" else ours})
    assert second == 1 if release == "7.2.4" else "ROCm 7.14.0" in second


def test_a_pytorch_that_links_to_an_installed_rocm_has_that_preferred(site, tmp_path):
    site.ours("a", "6.2.0")
    root = rocmbundle.fetch(rocm="6.2", dest=tmp_path / "system")
    compile_c(
        site.path / "torch/lib/libc10_hip.so",
        "",
        links=[root.library("amdhip64")],
        flags=[f"-Wl,-rpath,{root.path}/lib"],
    )
    (site.path / "torch/__init__.py").touch()

    assert site.imports("a") == ([1], {root.path / "lib"})


BY_BARE_NAMES = (
    "import ctypes; result = [ctypes.CDLL(f'lib{n}.so')[f'probe_{n}']() for n in ('amdhip64', 'hiprtc')]"
)


@pytest.mark.parametrize("start", ["import a", "import rocmbundle; rocmbundle.activate(anchor=bundle)"])
def test_no_decoy_is_loaded_not_even_by_a_bare_name(site, tmp_path, project, start):
    ours = site.ours("a", "6.2.0")
    if "anchor" in start:
        ours = rocmbundle.fetch(rocm="6.2").path / "lib"
        start = (
            f"sys.path.append({str(Path(rocmbundle.__file__).parents[1])!r}); bundle = '{project}'; {start}"
        )
    decoy = rocmbundle.fetch(rocm="6.2", dest=tmp_path / "decoy").path
    shutil.copytree(decoy / "lib", decoy / "lib/torch/lib")
    variables = {"LD_LIBRARY_PATH": f"{decoy}/lib:.", "ROCM_PATH": str(decoy), "HIP_PATH": str(decoy)}

    outcome = site.run(
        f"sys.path.append('{decoy}/lib'); {start}; {BY_BARE_NAMES}", env=variables, cwd=decoy / "lib"
    )

    assert outcome == ([1, 1], {ours})


@pytest.mark.parametrize("other", ["torch", "sdk"])
def test_bare_names_lead_to_an_adopted_runtime_too(site, tmp_path, other):
    site.ours("a", "7.2.4")
    theirs = site.torch("7.2.4") if other == "torch" else site.sdk()
    decoy = rocmbundle.fetch(rocm="6.2", dest=tmp_path / "decoy").path / "lib"
    code = "import a, ctypes; ctypes.CDLL('libamdhip64.so')" + ATTEMPT.format(
        names=["torch"] * (other == "torch")
    )

    result, mapped = site.run(code, env={"LD_LIBRARY_PATH": str(decoy)})

    assert (result, mapped) == ([1] * (other == "torch"), {theirs})


def test_a_pytorch_on_a_relative_path_or_with_its_rocm_on_the_library_path_is_seen(site, tmp_path):
    site.ours("a", "6.2.0")
    site.torch("7.2.4").parent.rename(tmp_path / "torch")
    attempt = ATTEMPT.format(names=["a", "torch"])
    assert "only one ROCm" in site.run(f"sys.path.append('.'){attempt}", cwd=tmp_path)[0][1]

    hip = site.root("7.2.4") / "lib/libamdhip64.so.7"
    compile_c(site.path / "torch/lib/libc10_hip.so", "", links=[hip])
    (site.path / "torch/__init__.py").touch()
    assert "only one ROCm" in site.run(attempt, env={"LD_LIBRARY_PATH": str(hip.parent)})[0][1]


@pytest.mark.parametrize(
    "details", [{"links": [], "requires": ["triton"]}, {"links": ["hsa-runtime64"]}], ids=str
)
def test_a_pytorch_that_is_never_imported_does_not_come_between_two_wheels(site, details):
    site.ours("a", "6.2.0", **details)
    site.ours("b", "6.2.0")
    site.torch("7.2.4")

    assert site.imports("a", "b")[0] == [1, 1]


def test_a_pytorch_whose_hip_does_not_load_is_passed_over(site):
    ours = site.ours("a", "6.2.0")
    site.torch("6.2.0", without="libnuma")

    assert site.imports("a") == ([1], {ours})


def test_a_child_that_is_forked_during_an_activation_can_activate(site):
    site.ours("a", "6.2.0"), site.ours("b", "6.2.0")
    code = """
import a, os, signal, threading
holder = threading.Thread(target=sys._rocmbundle_lock.acquire)
holder.start(), holder.join()
def fork():
    global result
    if not os.fork():
        signal.alarm(10)
        import b
        os._exit(0)
    result = os.wait()[1]
fork()"""

    assert site.run(code)[0] == 0


def test_rocmbundle_root_switches_a_wheel_to_another_rocm_if_that_fits(site, installed, tmp_path):
    site.ours("a", "6.2.0")
    decoy = rocmbundle.fetch(rocm="6.2", dest=tmp_path / "decoy").path

    def with_root(root):
        variables = {"ROCMBUNDLE_ROOT": str(root), "LD_LIBRARY_PATH": f"{decoy}/lib:{installed}/usr/lib64"}
        return site.imports("a", env=variables)

    assert with_root(site.root("6.2.0")) == ([1], {site.root("6.2.0") / "lib"})
    assert "libamdhip64.so.6 is needed" in with_root(site.root("7.2.4"))[0][0]
    assert "Correct $ROCMBUNDLE_ROOT" in with_root("/gone")[0][0]


@needs_namespaces
@pytest.mark.parametrize("devices", [["dxg"], ["dxg", "kfd"]])
def test_on_wsl2_the_hosts_hsa_is_used(site, installed, tmp_path, devices):
    ours, host = site.ours("a", "6.2.0"), for_wsl(site.root("7.2.4"), tmp_path)
    script = f'mount -t tmpfs none /dev && cd /dev && touch {" ".join(devices)} && exec "$@"'
    prefix = [shutil.which("unshare"), "-rm", "sh", "-c", script, "sh"]
    variables = {"ROCM_PATH": str(host), "LD_LIBRARY_PATH": str(installed / "usr/lib64"), "PATH": os.defpath}

    result, mapped = run_python(ATTEMPT.format(names=["a"]), site=site.path, env=variables, prefix=prefix)

    (hsa,) = (path for path in mapped if path.name.startswith("libhsa"))
    assert (result, hsa.parent) == ([1], ours if "kfd" in devices else host / "lib")
    assert ours / "libamdhip64.so.6" in mapped


def test_threads_that_activate_at_once_end_with_one_runtime_and_none_is_global(site):
    names = ["a", "b", "c", "d"]
    for name in names:
        site.ours(name, "6.2.0")
    code = f"""
import ctypes, threading
sys.setswitchinterval(1e-6)
gate = threading.Barrier(8)
def activate(name):
    gate.wait()
    __import__(name)._rocmbundle.activate()
threads = [threading.Thread(target=activate, args=(name,)) for name in {names} * 2]
[thread.start() for thread in threads], [thread.join() for thread in threads]
result = hasattr(ctypes.CDLL(None), "probe_amdhip64")"""

    for _ in range(10):
        is_global, mapped = site.run(code)
        assert (is_global, len(mapped)) == (False, 1)


VARIABLES = "import os; result = {k: v for k, v in os.environ.items() if 'TRITON' in k or 'AMDGPU' in k}"


def test_the_users_variables_stay_and_those_inherited_from_another_wheel_do_not(site):
    first = site.ours("a", "6.2.0", requires=["triton"]).parent
    second = site.ours("b", "7.2.4", requires=["triton"]).parent
    mine = {"TRITON_HIP_LLD_PATH": "/mine", "AMDGPU_ASIC_ID_TABLE_PATHS": ""}

    assert site.run(f"import a; {VARIABLES}", env=mine)[0].items() >= mine.items()
    inherited, _ = site.run(f"import a; {VARIABLES}")
    assert inherited["AMDGPU_ASIC_ID_TABLE_PATHS"] == f"{first}/share/libdrm"
    in_child, _ = site.run(f"import b; {VARIABLES}", env=inherited)
    assert in_child["TRITON_HIP_LLD_PATH"] == f"{second}/llvm/bin/ld.lld"
    assert in_child["TRITON_LIBHIP_PATH"] == f"{second}/lib/libamdhip64.so"
    site.torch("7.2.4")
    assert "TRITON_LIBHIP_PATH" not in site.run(f"import b; {VARIABLES}", env=inherited)[0]


def test_the_hip_that_the_user_has_named_for_triton_is_the_one(site, tmp_path):
    site.ours("a", "6.2.0")
    (site.path / "triton").mkdir()
    (site.path / "triton/__init__.py").touch()
    theirs = rocmbundle.fetch(rocm="6.2", dest=tmp_path / "theirs").path / "lib"

    assert site.imports("a", env={"TRITON_LIBHIP_PATH": f"{theirs}/libamdhip64.so"}) == ([1], {theirs})


def test_load_takes_every_library_from_the_runtime_that_is_loaded(project, tmp_path):
    rocmbundle.fetch(rocm="6.2", component="hip")
    other = rocmbundle.fetch(rocm="6.2", dest=tmp_path / "other")

    result, mapped = run_python(
        f"import ctypes, rocmbundle; ctypes.CDLL({str(other.library('amdhip64'))!r})\n"
        "rocmbundle.load('hiprtc'), rocmbundle.load('rocm-core')\n"
        "try: rocmbundle.load('rocblas')\n"
        "except rocmbundle.RocmBundleError as error: result = str(error)",
        cwd=project,
    )

    assert "lacks rocblas" in result
    assert [path for path in mapped if path.is_relative_to(project)] == []
    assert other.library("rocm-core") in mapped


def test_a_library_that_does_not_load_fails_only_whoever_needs_it(project):
    root = rocmbundle.fetch(rocm="6.2")
    root.library("amdhip64").write_bytes(b"")
    code = "import os, rocmbundle; rocmbundle.activate(); result = [os.environ['TRITON_HIP_LLD_PATH']]\n"
    code += "try: rocmbundle.load('amdhip64')\nexcept rocmbundle.RocmBundleError as e: result += [str(e)]"

    linker, message = run_python(code, cwd=project)[0]

    assert linker == str(root.tool("ld.lld"))
    assert f"cannot load {root.library('amdhip64')}" in message

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rocmbundle
from helpers import ROCMBUNDLE, run_python
from rocmbundle import Release, Root, RootNotFoundError
from standin.compiler import compile_c

NAMES = ["amdhip64", "ld.lld", "ocml.bc"]
# Run in a private mount namespace: /opt is replaced, for this child alone, by one that also has $1's folders.
PRIVATE_OPT = """
set -e; mount --rbind /opt "$2"; mount -t tmpfs none /opt
for entry in "$2"/*; do case "${entry##*/}" in rocm*|'*') ;; *) ln -s "$entry" /opt/;; esac; done
for name in $(ls "$1"); do mkdir "/opt/$name"; mount --bind "$1/$name" "/opt/$name"; done
shift 2; exec env -i "$@"
"""


def make_root(folder, *files, release=None):
    for name in files or ["lib/libamdhip64.so.6"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    if release:
        (folder / ".info").mkdir()
        (folder / ".info/version").write_bytes(release.encode())
    return folder


@pytest.fixture
def with_opt(tmp_path):
    """A command prefix under which tmp_path/opt is /opt and only the given variables are set."""
    for name in ("opt", "host-opt"):
        (tmp_path / name).mkdir()
    unshare = [shutil.which("unshare"), "--map-root-user", "--mount"]
    if not os.environ.get("CI") and subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this machine allows no mount namespace, and the real /opt is not ours to change")
    prefix = [*unshare, "sh", "-c", PRIVATE_OPT, "sh", tmp_path / "opt", tmp_path / "host-opt"]
    return lambda **variables: [*prefix, *(f"{name}={value}" for name, value in variables.items())]


@pytest.mark.parametrize("winner", [0, 1, 2], ids=["third_party", "ROCM_PATH", "opt"])
def test_the_three_places_win_in_order(with_opt, project, tmp_path, winner):
    bundle = rocmbundle.fetch(rocm="6.2", dest=tmp_path / "bundle").path
    folders = [project / "third_party/rocm", tmp_path / "from variable", tmp_path / "opt/rocm"]
    for folder in folders[winner:]:
        shutil.copytree(bundle, folder, symlinks=True)
    shutil.rmtree(bundle)
    expected = [*folders[:2], Path("/opt/rocm")][winner]
    prefix = with_opt(**({"ROCM_PATH": folders[1]} if winner < 2 else {}))

    printed = subprocess.check_output([*prefix, ROCMBUNDLE, "path"], text=True)
    result, mapped = run_python(
        "import rocmbundle as r; result = [str(r.resolve().path), r.load('amdhip64').probe_amdhip64()]",
        cwd=project,
        prefix=prefix,
    )

    assert printed == f"{expected}\n"
    assert result == [str(expected), 1]
    assert {path.parent for path in mapped if path.name.startswith(("libamd", "libhsa", "libnuma"))} == {
        expected / "lib"
    }


def test_further_places_come_after_those_with_the_newest_release_first(with_opt, project, tmp_path):
    for release in ("7.2.4", "7.14.0", "6.4.1"):
        make_root(tmp_path / f"opt/rocm-{release}", release=release)
    make_root(tmp_path / "opt/rocm/core-10.2", release="10.2.0")
    home = make_root(tmp_path / "home", release="6.4.3")
    code = "import rocmbundle as r; result = [r.resolve(rocm=v).folder for v in (None, '6.4', '7.2', '10.2')]"

    assert run_python(code, cwd=project, prefix=with_opt())[0] == [
        *("/opt/rocm-7.14.0", "/opt/rocm-6.4.1", "/opt/rocm-7.2.4", "/opt/rocm/core-10.2")
    ]
    assert run_python(code, cwd=project, prefix=with_opt(ROCM_HOME=home))[0][:2] == [str(home)] * 2


def test_a_miss_lists_every_place_and_why_it_lost(with_opt, project, tmp_path):
    make_root(project / "third_party/rocm", release="6.2.0")
    other = make_root(tmp_path / "other", "llvm/bin/ld.lld", release="7.0.1")
    (tmp_path / "opt/rocm").mkdir()
    prefix = with_opt(ROCM_PATH=other, ROCM_HOME="", HIP_PATH="/gone")

    run = subprocess.run(
        [*prefix, ROCMBUNDLE, "path", "ld.lld", "--rocm", "6.2"], capture_output=True, text=True
    )

    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr.splitlines()[:6] == [
        "error: found no ROCm 6.2 with ld.lld:",
        f"  {project}/third_party/rocm: lacks ld.lld",
        f"  $ROCM_PATH ('{other}'): holds ROCm 7.0.1, not 6.2",
        "  /opt/rocm: holds no ROCm",
        "  $ROCM_HOME: empty",
        "  $HIP_PATH ('/gone'): does not exist",
    ]
    assert "rocmbundle fetch --rocm 6.2" in run.stderr


def test_the_first_root_with_everything_wins(project, tmp_path, monkeypatch):
    near = make_root(project / "third_party/rocm", release="6.2.4")
    far = make_root(tmp_path / "far", "lib/libamdhip64.so.6", "lib/llvm/bin/ld.lld", release="6.2.0-66\n")
    monkeypatch.setenv("ROCM_PATH", f"{far}/")

    assert rocmbundle.resolve(rocm="6.2").path == near
    assert rocmbundle.resolve(rocm="6.2.0").path == far
    assert rocmbundle.resolve(need=["amdhip64", "ld.lld"]).library("amdhip64") == far / "lib/libamdhip64.so.6"


def test_rocmbundle_root_is_the_only_place(project, tmp_path, monkeypatch):
    make_root(project / "third_party/rocm", "llvm/bin/ld.lld")
    monkeypatch.setenv("ROCMBUNDLE_ROOT", str(make_root(tmp_path / "forced")))

    assert rocmbundle.resolve().path == tmp_path / "forced"
    with pytest.raises(RootNotFoundError, match=r"Correct \$ROCMBUNDLE_ROOT"):
        rocmbundle.resolve(need=["ld.lld"])


def test_an_anchor_finds_its_packages_bundle_and_never_the_current_folders(project, tmp_path):
    make_root(project / "third_party/rocm")
    make_root(tmp_path / "site", "pkg/__init__.py", "pkg/sub/__init__.py", "other/__init__.py")
    bundle = make_root(tmp_path / "site/pkg/third_party/rocm")

    assert rocmbundle.resolve(anchor=tmp_path / "site/pkg/sub/__init__.py").path == bundle
    with pytest.raises(RootNotFoundError, match="other/third_party/rocm: does not exist"):
        rocmbundle.resolve(anchor=tmp_path / "site/other/__init__.py")


def test_the_way_up_stops_before_a_folder_that_anyone_may_write_to(project, monkeypatch):
    make_root(project, "pyproject.toml", "third_party/rocm/lib/libamdhip64.so.6", "a/b/c.txt")
    monkeypatch.chdir("a/b")
    assert rocmbundle.resolve().path == project / "third_party/rocm"

    project.chmod(0o1777)
    with pytest.raises(RootNotFoundError, match="a/b/third_party/rocm: does not exist"):
        rocmbundle.resolve()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_what_another_user_planted_in_a_shared_folder_is_ignored(cli, project):
    make_root(project / "third_party/rocm")
    (project / "pyproject.toml").write_text("[tool.rocmbundle]\nrocm = '6.2'")
    project.chmod(0o1777)
    assert cli("path").status == 0

    for name in ("third_party", "pyproject.toml"):
        os.chown(name, 4321, 4321)
    assert "belongs to another user" in cli("path").err
    assert "Fetched ROCm 7.2.4" in cli("fetch", "--dest", "mine").err


@pytest.mark.parametrize(
    ("name", "relative"),
    [
        ("ld.lld", "llvm/bin/ld.lld"),
        ("amdhip64", "lib/libamdhip64.so.6"),
        ("libhsa-runtime64.so", "lib/libhsa-runtime64.so.1"),
        ("hip/hip_runtime.h", "include/hip/hip_runtime.h"),
        ("ocml.bc", "amdgcn/bitcode/ocml.bc"),
    ],
)
def test_path_prints_a_file_of_an_install(cli, installed, monkeypatch, name, relative):
    root = installed / "opt/rocm-6.2.0"
    monkeypatch.setenv("ROCM_PATH", str(root))

    outcome = cli("path", name, "--json", "--explain")

    assert json.loads(outcome.out) == {"path": str(root / relative), "root": str(root), "release": "6.2.0"}
    assert outcome.err.endswith("chosen (ROCm 6.2.0)\n")
    assert cli("path", name).out == f"{root / relative}\n"


@pytest.mark.parametrize(
    ("library", "stated", "expected"),
    [
        ("lib/libamdhip64.so.6.2.60204", None, (6, 2, 4)),
        ("lib/x86_64-linux-gnu/libamdhip64.so.5.2.21153", None, (5, 2)),
        ("lib64/libamdhip64.so.6", None, None),
        ("lib/libamdhip64.so.7", "\ufeff7.0.1.2-42\r\n", (7, 0, 1)),
        ("lib/libamdhip64.so.6.1.60102", "garbage", (6, 1, 2)),
    ],
)
def test_the_release_comes_from_the_version_file_or_hips_name(tmp_path, library, stated, expected):
    assert Root(make_root(tmp_path, library, release=stated)).release == expected


def test_releases_compare_as_integers():
    assert Release.parse("7.2") < Release.parse("7.14") < Release.parse(" ROCm-10.0 ")
    assert not Release.parse("7.1").accepts(Release.parse("7.14.0"))


def test_a_number_is_not_taken_for_a_release():
    with pytest.raises(rocmbundle.RocmBundleError, match="is text"):
        rocmbundle.resolve(rocm=7.10)


@pytest.mark.parametrize(
    ("files", "release"),
    [
        (["lib/libamdhip64.so.5.4.50402", "llvm/bin/ld.lld", "amdgcn/bitcode/ocml.bc"], (5, 4, 2)),
        (
            [
                "lib/libamdhip64.so.7.2.70204",
                "lib/llvm/bin/ld.lld",
                "lib/llvm/lib/clang/22/lib/amdgcn/bitcode/ocml.bc",
            ],
            (7, 2, 4),
        ),
        (["lib64/libamdhip64.so.6.2.41134", "bin/ld.lld", "lib/clang/18/amdgcn/bitcode/ocml.bc"], (6, 2)),
        (
            [
                "lib64/libamdhip64.so.6.4.43483",
                "lib64/rocm/llvm/bin/ld.lld",
                "lib64/rocm/llvm/lib/clang/19/amdgcn/bitcode/ocml.bc",
            ],
            (6, 4),
        ),
        (
            [
                "lib/x86_64-linux-gnu/libamdhip64.so.5.7.31921",
                "lib/llvm-17/bin/ld.lld",
                "lib/llvm-17/lib/clang/17/amdgcn/bitcode/ocml.bc",
                "lib/llvm-9/bin/ld.lld",
            ],
            (5, 7),
        ),
        (["lib/libamdhip64.so.6", "bin/ld.lld", "lib/amdgcn/bitcode/ocml.bc"], None),
    ],
    ids=["old prefix", "new prefix and Arch", "Fedora 41", "Fedora 43", "Debian 13", "conda"],
)
def test_each_layout_is_found_with_no_version_file_bare_names_or_headers(tmp_path, files, release):
    folder = make_root(tmp_path / "a root", *files)
    (tmp_path / "link").symlink_to(folder)

    for value in (f"{folder}//", f"{tmp_path}/link"):
        os.environ["ROCM_PATH"] = value
        root = rocmbundle.resolve(need=NAMES)
        assert [root.locate(name).resolve() for name in NAMES] == [folder / name for name in files[:3]]
        assert root.release == release


def test_amds_sdk_is_found_and_has_the_release_of_its_wheel(tmp_path, monkeypatch):
    files = ["__init__.py", "lib/libamdhip64.so.7", "lib/llvm/bin/ld.lld", "lib/llvm/amdgcn/bitcode/ocml.bc"]
    sdk = make_root(tmp_path / "site/_rocm_sdk_core", *files)
    (tmp_path / "site/rocm_sdk_core-7.14.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")

    assert rocmbundle.resolve(rocm="7.14", need=NAMES).path == sdk


def test_a_rocm_that_spack_has_spread_over_prefixes_is_found_by_its_hipcc(tmp_path):
    hsa = make_root(
        tmp_path / "store/hsa-rocr-dev-6.2.0-abc", "lib/libhsa-runtime64.so.1", "include/hsa/hsa.h"
    )
    llvm = make_root(tmp_path / "store/llvm-amdgpu-6.2.0-def", "bin/ld.lld")
    other = make_root(tmp_path / "other", "lib/libamd_comgr.so.2")
    hip = make_root(tmp_path / "store/hip-6.2.0-ghi", ".spack/spec.json", "bin/hipcc")
    compile_c(hip / "lib/libamdhip64.so.6", "", flags=[f"-Wl,-rpath,{hsa}/lib:{llvm}/lib:{other}/lib"])
    (tmp_path / "hipcc").symlink_to(hip / "bin/hipcc")
    os.environ["PATH"] = str(tmp_path)

    root = rocmbundle.resolve(need=["hsa-runtime64", "hsa/hsa.h", "ld.lld"])

    assert (root.path, root.tool("ld.lld"), root.find("amd_comgr")) == (hip, llvm / "bin/ld.lld", None)


def test_importing_and_resolving_load_nothing_but_the_runtime(project):
    make_root(project / "third_party/rocm")
    code = (
        "import os; before = set(sys.modules)\n"
        "import rocmbundle; rocmbundle.resolve(); result = [*set(sys.modules) - before]"
    )

    modules, _ = run_python(
        code, site=Path(rocmbundle.__file__).parents[1], cwd=project, python=sys.executable
    )

    assert {name for name in modules if not name.startswith("rocmbundle.runtime")} == {
        "rocmbundle",
        "__future__",
    }

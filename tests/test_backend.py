"""build-backend = "rocmbundle.backend"."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import hatchling.build
import pytest
from packaging.metadata import Metadata

import rocmbundle
from helpers import (
    BUNDLE,
    CALL_EXTENSION,
    LOADING_INIT,
    description_in,
    install,
    members_of,
    needs_programs,
    run_python,
)
from rocmbundle import backend
from standin import example, wheels

SOURCE = """#include <hip/hip_runtime.h>
int probe_amdhip64(void);
int probe__ext(void) { return HIP_VERSION_MAJOR == 6 && probe_amdhip64(); }
"""
SETUP = """import os, setuptools
rocm = os.environ.get("ROCM_PATH", "/opt/rocm")
extension = setuptools.Extension(
    "demo._ext", ["ext.c"], [rocm + "/include"], libraries=["amdhip64"], library_dirs=[rocm + "/lib"]
)
setuptools.setup(packages=["demo"], ext_modules=[extension])
"""
HATCH_HOOK = """import os, subprocess
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
class Hook(BuildHookInterface):
    def initialize(self, version, data):
        rocm = os.environ["ROCM_PATH"]
        flags = [f"-I{rocm}/include", f"-L{rocm}/lib", "-lamdhip64"]
        subprocess.run(["cc", "-shared", "-fPIC", "ext.c", "-o", "demo/_ext.so", *flags], check=True)
        data.update(pure_python=False, infer_tag=True)
"""
CMAKE = """cmake_minimum_required(VERSION 3.21)
project(demo C)
find_library(HIP amdhip64 REQUIRED)
find_path(HEADERS hip/hip_runtime.h REQUIRED)
add_library(_ext MODULE ext.c)
set_target_properties(_ext PROPERTIES PREFIX "")
target_include_directories(_ext PRIVATE ${HEADERS})
target_link_libraries(_ext ${HIP})
install(TARGETS _ext DESTINATION demo)
"""
FINDING_INIT = LOADING_INIT.replace(b"ctypes, os", b"ctypes, glob, os").replace(
    b'os.path.join(os.path.dirname(__file__), "_ext.so")', b'glob.glob(__path__[0] + "/_ext*.so")[0]'
)
# The backend, more of pyproject.toml, and files. Each would put third_party into its sdist.
PROJECTS = {
    "setuptools": ("setuptools.build_meta", "", {"setup.py": SETUP, "MANIFEST.in": "graft third_party"}),
    "hatchling": (
        "hatchling.build",
        "[tool.hatch.build.targets.wheel.hooks.custom]",
        {"hatch_build.py": HATCH_HOOK},
    ),
    "scikit-build-core": (
        "scikit_build_core.build",
        '[tool.scikit-build]\nsdist.include = ["third_party"]',
        {"CMakeLists.txt": CMAKE},
    ),
}
# Each with the flag that turns isolation off.
FRONTENDS = {
    "build": ["build", "--no-isolation"],
    "pip": ["pip", "wheel", "--no-deps", "-w", "dist", ".", "--no-build-isolation"],
    "uv": ["uv", "build", "--offline", "--no-cache", "--python", sys.executable, "--no-build-isolation"],
}
# A backend that notes the variables and settings of each call.
SPY = """import json, os
def note(config_settings):
    with open("seen.json", "w") as file:
        json.dump({"settings": config_settings, **os.environ}, file)
    return "name"
class hooks:
    build_wheel = build_editable = staticmethod(lambda folder, settings, metadata: note(settings))
    get_requires_for_build_wheel = staticmethod(note)
"""

pytestmark = needs_programs("cmake", "git")


def write_project(kind, table='rocm = "6.2"'):
    name, more, files = PROJECTS[kind]
    pyproject = f"""
        [build-system]
        requires = ["rocmbundle", "{kind}"]
        build-backend = "rocmbundle.backend"
        [project]
        name = "demo"
        version = "1.0"
        [tool.rocmbundle]
        backend = "{name}"
        {table}
        {more}"""
    for path, text in {"pyproject.toml": pyproject, "ext.c": SOURCE, **files}.items():
        Path(path).write_text(text)
    Path("demo").mkdir()
    Path("demo/__init__.py").write_bytes(FINDING_INIT)


def run_module(*arguments, status=0):
    run = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    assert run.returncode == status, run.stdout + run.stderr
    return run.stdout + run.stderr


def call_hook(call):
    """In a process of its own, as a frontend does."""
    subprocess.run([sys.executable, "-c", f"import rocmbundle.backend as b; b.{call}"], check=True)


def assert_one_working_wheel(tmp_path):
    (wheel,) = Path("dist").glob("*.whl")
    shutil.rmtree(tmp_path / "cache")
    assert "manylinux" in wheel.name
    assert run_python(CALL_EXTENSION, site=install(wheel, tmp_path / "site"))[0] == 1
    return wheel


@pytest.mark.parametrize("kind", PROJECTS)
@pytest.mark.parametrize("frontend", FRONTENDS)
def test_each_frontend_and_backend_give_a_wheel_that_carries_its_rocm(tmp_path, frontend, kind):
    write_project(kind)

    run_module(*FRONTENDS[frontend])

    assert description_in(assert_one_working_wheel(tmp_path))["components"] == ["hip", "hsa"]
    assert not Path("third_party").exists()


@pytest.fixture(scope="session")
def links(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(wheels.CHECKOUT)
        hatchling.build.build_wheel(str(folder))
    return [str(folder), str(wheels.for_builds())]


@pytest.mark.parametrize(("frontend", "kind"), list(zip(FRONTENDS, PROJECTS, strict=True)))
def test_an_isolated_build_works_too(tmp_path, links, frontend, kind):
    write_project(kind)
    os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=" ".join(links), UV_FIND_LINKS=",".join(links))

    run_module(*FRONTENDS[frontend][:-1], *["--no-index"] * (frontend == "uv"))

    assert_one_working_wheel(tmp_path)


@pytest.mark.parametrize("kind", PROJECTS)
def test_sdist_and_metadata_hooks_download_nothing(server, kind):
    write_project(kind)

    for call in ("get_requires_for_build_sdist()", "get_requires_for_build_wheel()", "build_sdist('dist')"):
        call_hook(call)
    if kind != "hatchling":  # which has that hook only for pip
        call_hook("prepare_metadata_for_build_wheel('.')")

    assert (server.requests, os.listdir("dist")) == ([], ["demo-1.0.tar.gz"])


@pytest.mark.parametrize("kind", PROJECTS)
def test_an_sdist_and_a_commit_have_the_lock_but_no_bundle(kind):
    write_project(kind)
    rocmbundle.lock()
    rocmbundle.fetch()
    Path("third_party/bundle.json").write_text('"of the project"')

    call_hook("build_sdist('dist')")

    with tarfile.open("dist/demo-1.0.tar.gz") as sdist:
        files = {each.name: sdist.extractfile(each).read() for each in sdist if not each.isdir()}
    assert [name for name in files if "third_party" in name] == ["demo-1.0/third_party/bundle.json"]
    assert files["demo-1.0/rocmbundle.lock"] == Path("rocmbundle.lock").read_bytes()
    assert files["demo-1.0/ext.c"].decode() == SOURCE
    added = subprocess.check_output("git init -q && git add --dry-run .", shell=True, text=True)
    assert ("rocmbundle.lock" in added, "third_party/rocm" in added) == (True, False)


def test_a_cache_in_the_project_stays_out_of_the_sdist_and_an_unpinned_bundle_gets_a_warning(capfd):
    write_project("hatchling", table="")
    os.environ["ROCMBUNDLE_CACHE"] = "kept"
    rocmbundle.fetch()

    call_hook("build_sdist('dist')")

    with tarfile.open("dist/demo-1.0.tar.gz") as sdist:
        assert not [name for name in sdist.getnames() if "/kept/" in name]
    assert "may get another ROCm" in capfd.readouterr().err


def test_a_wheel_from_the_sdist_keeps_to_the_lock_and_takes_settings(tmp_path, server):
    write_project("scikit-build-core", table="locked = true")
    rocmbundle.lock(rocm="6.2")
    server.requests.clear()

    run_module(*FRONTENDS["build"], "-Crocmbundle.component=hip,headers", "-Ccmake.build-type=Debug")

    wheel = assert_one_working_wheel(tmp_path)
    assert (server.requests, f"{BUNDLE}/include/hsa/hsa.h" in members_of(wheel)) == ([], True)


def test_a_failure_is_a_message_and_leaves_no_wheel():
    write_project("setuptools", table='rocm = "6.2"\nmax-size = "1kB"')

    log = run_module(*FRONTENDS["pip"], status=1)

    assert ("rocmbundle: error: demo-1.0-" in log, "over --max-size" in log) == (True, True)
    assert ("Traceback" in log, list(Path("dist").glob("*"))) == (False, [])


def test_an_editable_build_is_not_vendored_and_finds_the_root(tmp_path):
    write_project("setuptools")
    os.environ["ROCMBUNDLE_CACHE"] = str(tmp_path / "a cache, with $odd marks")
    Path("dist").mkdir()

    call_hook("build_editable('dist')")

    (wheel,) = Path("dist").iterdir()
    assert not [name for name in members_of(wheel) if "rocm" in name]
    python = example.install_in_new_venv(wheel, tmp_path / "venv")
    assert run_python(CALL_EXTENSION, python=python)[0] == 1


@pytest.fixture
def seen_by(monkeypatch):
    """What the wrapped backend sees during a hook."""
    Path("tools").mkdir()
    Path("tools/spy.py").write_text(SPY)
    table = 'backend = "spy:hooks"\nbackend-path = ["tools"]\nrocm = "6.2"\n'
    Path("pyproject.toml").write_text(f"[tool.rocmbundle]\n{table}")
    monkeypatch.setattr(sys, "path", [*sys.path])

    def call(hook, *arguments):
        before = dict(os.environ)
        getattr(backend, hook)(*arguments)
        assert os.environ == before
        return json.loads(Path("seen.json").read_text())

    return call


def test_only_the_hooks_of_the_wrapped_backend_exist(seen_by):
    assert hasattr(backend, "build_editable")
    assert not hasattr(backend, "prepare_metadata_for_build_wheel")
    assert backend.__all__ == ["build_wheel", "build_sdist", "build_editable", "get_requires_for_build_wheel"]


def test_a_downloaded_compiler_is_on_the_path_and_serves_later_hooks_and_builds(seen_by, server, tmp_path):
    settings = {"rocmbundle.component": "compiler", "theirs": "1"}
    assert "ROCM_PATH" not in seen_by("get_requires_for_build_wheel", settings)

    seen = seen_by("build_editable", "dist", settings)

    assert Path(seen["ROCM_PATH"]).is_relative_to(tmp_path / "cache")
    assert shutil.which("hipcc", path=seen["PATH"]) == f"{seen['ROCM_PATH']}/bin/hipcc"
    assert seen["settings"] == {"theirs": "1"}
    server.requests.clear()
    assert seen_by("get_requires_for_build_wheel", settings)["ROCM_PATH"] == seen["ROCM_PATH"]
    assert (seen_by("build_editable", "dist", settings), server.requests) == (seen, [])
    Path(seen["ROCM_PATH"], "bundle.json").write_text("damaged")
    assert seen_by("build_editable", "dist", settings) == seen


def test_a_bundle_hides_neither_an_installed_compiler_nor_the_users_choice(seen_by, installed, capsys):
    bundle = rocmbundle.fetch()
    for release, expected in (("7.2.4", bundle.folder), ("6.2.0", None)):
        os.environ["ROCM_HOME"] = str(installed / f"opt/rocm-{release}")
        seen = seen_by("build_editable", "dist")
        assert seen.get("ROCM_PATH") == expected
    assert shutil.which("hipcc", path=seen["PATH"]) == f"{os.environ['ROCM_HOME']}/bin/hipcc"

    os.environ["ROCM_PATH"] = str(installed / "opt/rocm-7.2.4")

    assert seen_by("build_editable", "dist")["ROCM_PATH"] == os.environ["ROCM_PATH"]
    assert "warning: $ROCM_PATH leads the build to" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "settings", "words"),
    [
        ("", None, "name the backend"),
        ('backend = "rocmbundle.backend"', None, "name the backend"),
        ('backend = "setuptool.build_meta"', None, "cannot load the backend setuptool.build_meta"),
        ('backend = "hatchling.build"', {"rocmbundle.rcom": "6.2"}, "Did you mean 'rocmbundle.rocm'"),
    ],
)
def test_wrong_settings_are_named_before_any_download(server, table, settings, words):
    Path("pyproject.toml").write_text(f"[tool.rocmbundle]\n{table}")

    with pytest.raises(SystemExit, match=words):
        backend.build_wheel("dist", settings)
    assert server.requests == []


def test_a_module_that_is_no_backend_is_named():
    assert not hasattr(backend, "__all__")
    Path("pyproject.toml").write_text('[tool.rocmbundle]\nbackend = "json"')

    with pytest.raises(SystemExit, match="json is not a build backend"):
        backend.build_wheel("dist")


def test_an_sdist_says_that_a_shared_wheel_adds_a_requirement():
    write_project("hatchling", 'shared = "acme-rocm"')

    with tarfile.open(f"dist/{backend.build_sdist('dist')}") as sdist:
        assert sdist.getnames().count("demo-1.0/PKG-INFO") == 1
        assert Metadata.from_email(sdist.extractfile("demo-1.0/PKG-INFO").read()).dynamic == ["requires-dist"]


def test_an_sdist_that_would_lack_a_licence_which_it_names_is_refused(bundle):
    write_project("hatchling")
    text = Path("pyproject.toml").read_text()
    Path("pyproject.toml").write_text(
        text.replace("[project]", '[project]\nlicense-files = ["third_party/*/*/*/*/LICENSE*"]')
    )

    with pytest.raises(SystemExit, match="third_party/rocm/share/doc/hip/LICENSE"):
        backend.build_sdist("dist")
    assert not list(Path("dist").iterdir())

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import rocmbundle
from guard import sitecustomize
from helpers import LOADING_INIT, install, library_calling, make_wheel
from rocmbundle.cli import main
from rocmbundle.repo import http
from standin import repository, signing, tiny
from standin.server import serve

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

STEERING_VARIABLES = (
    "ROCM",
    "HIP_",
    "TRITON_",
    "AMDGPU_",
    "AUDITWHEEL_",
    "CONDA_PREFIX",
    "LD_LIBRARY_PATH",
    "SOURCE_DATE_EPOCH",
)


@pytest.fixture(scope="session")
def stand_in():
    return tiny.stand_in()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, stand_in):
    """Every test starts in an empty project, with an empty cache and the tiny stand-in as its mirrors."""
    environ = dict(os.environ)
    for name in environ:
        if name.startswith(STEERING_VARIABLES) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["ROCMBUNDLE_CACHE"] = str(tmp_path / "cache")
    os.environ["ROCMBUNDLE_MIRROR"] = str(stand_in / "amd")
    os.environ["ROCMBUNDLE_OS_MIRROR"] = str(stand_in / "almalinux")
    os.environ["ROCMBUNDLE_KEY"] = str(signing.public_key())
    os.environ["PYTHONPATH"] = str(Path(sitecustomize.__file__).parent)
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(http, "_FIRST_PAUSE", 0.005)
    yield folder
    os.environ.clear()
    os.environ.update(environ)


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def server(stand_in):
    with serve(stand_in) as served:
        os.environ["ROCMBUNDLE_MIRROR"] = f"{served.url}/amd"
        os.environ["ROCMBUNDLE_OS_MIRROR"] = f"{served.url}/almalinux"
        yield served


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A / with the tiny 6.2.0 and 7.2.4 in opt/ and their system libraries in usr/. Never change it."""
    folder = tmp_path_factory.mktemp("installed")
    rpms = [*tiny.rocm_packages("6.2.0"), *tiny.rocm_packages("7.2.4"), *tiny.system_packages().values()]
    for rpm in rpms:
        rpm.members = {name: member for name, member in rpm.members.items() if ".build-id" not in name}
    repository.unpack(rpms, folder)
    return folder


@pytest.fixture(scope="module")
def hip(installed):
    return installed / "opt/rocm-6.2.0/lib/libamdhip64.so.6"


@pytest.fixture(scope="module")
def package(hip):
    extension = library_calling(hip, flags=["-Wl,-rpath,/build/machine/rocm/lib"])
    return {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension}


@pytest.fixture
def wheel(tmp_path, package):
    return make_wheel(tmp_path / "dist", package)


@pytest.fixture
def bundle():
    return rocmbundle.fetch(rocm="6.2")


@pytest.fixture
def vendored_site(tmp_path, bundle):
    """Vendor a wheel of the files, install it, and take the bundle away."""

    def vendor_and_install(files, *, wheel=None, **options):
        output = rocmbundle.vendor(make_wheel(tmp_path / "dist", files, **(wheel or {})), **options)
        shutil.rmtree(bundle.path)
        return install(output, tmp_path / "site")

    return vendor_and_install

"""AOTriton, from tarballs that are named and laid out like its releases."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    BUNDLE,
    CALL_EXTENSION,
    LOADING_INIT,
    install,
    library_calling,
    make_wheel,
    members_of,
    run_python,
)
from standin.compiler import compile_c
from standin.server import serve

IMAGES = "lib/aotriton.images"
SHARED = "aotriton-0.11b-manylinux_2_28_x86_64-rocm6.2-shared.tar.gz"
PACKS = ("gfx90a", "gfx942", "gfx11xx")


def images(pack):
    kernel = f"flash/attn_fwd/FONLY__\uff0abf16@16_64_F___{pack}.aks2"
    return {f"{IMAGES}/amd-{pack}/{name}": b"AKS2" + bytes(5000) for name in (kernel, "__signature__")}


def tarball(path, files):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(f"aotriton/{name}")
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return f"{path}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}"


@pytest.fixture
def library(tmp_path, hip):
    return compile_c(
        tmp_path / "libaotriton_v2.so.0.11.0", "int probe_aotriton_v2(void) { return 1; }", links=[hip]
    )


@pytest.fixture
def code(library):
    return {
        f"lib/{library.name}": library.read_bytes(),
        "lib/libaotriton_v2.so": library.name,
        "include/aotriton/flash.h": b"",
    }


@pytest.fixture
def release(tmp_path, code):
    folder = tmp_path / "a release, kept"
    packs = (tarball(folder / f"aotriton-0.11b-images-amd-{pack}.tar.gz", images(pack)) for pack in PACKS)
    return [tarball(folder / SHARED, code), *packs]


def fetch(tarballs, **options):
    return rocmbundle.fetch(rocm="6.2", aotriton=tarballs, **{"component": "aotriton", **options})


def images_in(root):
    return {str(path.relative_to(root.path)) for path in root.path.glob(f"{IMAGES}/**/*") if path.is_file()}


@pytest.mark.parametrize(("gpu", "packs"), [("RX 7900 XTX", ["gfx11xx"]), ("none", []), ("all", PACKS)])
@pytest.mark.parametrize("is_single", [True, False])
def test_both_forms_give_the_library_and_the_images_of_the_gpus(
    tmp_path, code, release, is_single, gpu, packs
):
    everything = {name: data for pack in PACKS for name, data in images(pack).items()}
    tarballs = [tarball(tmp_path / SHARED, code | everything)] if is_single else release

    root = fetch(tarballs, gpu=gpu, component="aotriton,headers")

    assert images_in(root) == {name for pack in packs for name in images(pack)}
    assert root.library("aotriton_v2").parent == root.path / "lib"
    assert root.header("aotriton/flash.h")


def test_only_the_needed_tarballs_are_downloaded_and_no_password_is_kept(cli, tmp_path, release):
    folder = Path(release[0]).parent
    with serve(folder) as server:
        url = server.url.replace("://", "://me:secret@")
        os.environ["ROCMBUNDLE_AOTRITON"] = "\n".join(each.replace(str(folder), url) for each in release)
        result = cli("lock", "--rocm", "6.2", "--component", "aotriton", "--gpu", "MI300X")
    shutil.rmtree(folder)

    assert [line.split()[1] for line in result.err.splitlines() if "Downloading aot" in line] == [
        SHARED,
        "aotriton-0.11b-images-amd-gfx942.tar.gz",
    ]
    assert images_in(rocmbundle.fetch(locked=True, offline=True)) == images("gfx942").keys()
    assert "already holds" in cli("fetch", "--locked").err
    assert cli("lock", "--check").status == 0
    texts = [Path(name).read_text() for name in ("rocmbundle.lock", "third_party/rocm/bundle.json")]
    assert "secret" not in "".join([*texts, result.err])


def test_a_wheel_gets_the_images_uncompressed_under_their_names(tmp_path, library, release):
    files = {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": library_calling(library)}
    options = {"rocm": "6.2", "aotriton": release, "gpu": "gfx90a"}

    output = rocmbundle.vendor(make_wheel(tmp_path / "dist", files), **options)

    with zipfile.ZipFile(output) as archive:
        (info,) = [info for info in archive.infolist() if info.filename.endswith(".aks2")]
    assert (info.filename, info.compress_type) == (
        f"{BUNDLE}/{next(iter(images('gfx90a')))}",
        zipfile.ZIP_STORED,
    )
    site = install(output, tmp_path / "site")
    assert site / BUNDLE / "lib" / library.name in run_python(CALL_EXTENSION, site=site)[1]
    bill = json.loads(members_of(output)["demo-1.0.dist-info/sboms/rocmbundle.cdx.json"])
    assert release[0][-64:] in [
        each["hashes"][0]["content"] for each in bill["components"] if "hashes" in each
    ]
    assert rocmbundle.vendor(output, wheel_dir="again", **options).read_bytes() == output.read_bytes()


def test_another_tarball_replaces_the_bundle_and_is_refused_under_a_lock(tmp_path, code, release):
    fetch(release[:1], gpu="none")
    rocmbundle.lock(rocm="6.2", component="aotriton", aotriton=release[:1], gpu="none")
    other = tarball(tmp_path / SHARED, code | {f"{IMAGES}/new": b""})

    with pytest.raises(rocmbundle.RocmBundleError, match="other tarballs"):
        fetch(other, locked=True)
    assert images_in(fetch(other)) == {f"{IMAGES}/new"}


def test_a_path_in_pyproject_is_relative_to_it(project, code, monkeypatch):
    pinned = tarball(Path("kept", SHARED), code)
    Path("pyproject.toml").write_text(f'[tool.rocmbundle]\naotriton = ["{pinned}"]\n')
    monkeypatch.chdir("kept")

    assert fetch(None).library("aotriton_v2")


def test_each_mistake_is_named_and_leaves_nothing(cli, tmp_path, code, release):
    (tmp_path / "text.tar.gz").write_bytes(b"text" * 500)
    text_sum = hashlib.sha256(b"text" * 500).hexdigest()
    cases = {
        "no tarball of --aotriton": [],
        "with its checksum": [release[0].partition("#")[0]],
        "64 hexadecimal": [release[0][:-1]],
        "the same checksum": [release[1], release[2][:-64] + release[1][-64:]],
        "wrong checksum": [release[0][:-64] + "0" * 64],
        "does not exist": [f"gone.tar.gz#sha256={'1' * 64}"],
        "not a usable tarball": [f"{tmp_path}/text.tar.gz#sha256={text_sum}"],
        "has nothing in aotriton/lib": [tarball(tmp_path / "other.tar.gz", {"README": b""})],
        "Pass only one": [release[0], tarball(tmp_path / "twin.tar.gz", code | {"x": b""})],
        "0.11b and 0.12b": [
            release[0],
            tarball(tmp_path / "aotriton-0.12b-images-amd-gfx942.tar.gz", images("gfx942")),
        ],
        "aotriton has no lib/aotriton.images/* for gfx942": release[:2],
    }
    for message, tarballs in cases.items():
        flags = [f"--aotriton={each}" for each in tarballs]
        assert (
            message in cli("fetch", "--rocm", "6.2", "--component", "aotriton", "--gpu", "gfx942", *flags).err
        )
    assert not Path("third_party/rocm").exists()


def test_forgotten_images_get_a_warning(cli, release):
    arguments = ["fetch", "--rocm", "6.2", "--component", "aotriton", "--aotriton", release[0]]

    assert "data for no GPU" in cli(*arguments).err
    assert "data for no GPU" not in cli(*arguments, "--gpu", "none").err

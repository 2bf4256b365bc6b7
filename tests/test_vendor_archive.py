"""The bytes of the result, and the installers that take it."""

import os
import random
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    BUNDLE,
    CALL_EXTENSION,
    ROCMBUNDLE,
    install,
    library_calling,
    make_wheel,
    members_of,
    run_python,
    snapshot,
)
from rocmbundle.wheel import zipwriter
from standin.compiler import compile_c


def test_unchanged_members_keep_their_packed_bytes_and_modes(tmp_path, package, bundle):
    code_object = bytearray(package["demo/_ext.so"])
    code_object[18:20] = (224).to_bytes(2, "little")  # EM_AMDGPU
    kept = {
        "demo/big.txt": b"".join(b"line %d\n" % n for n in range(200_000)),
        "demo/k＊, \u00e9.hsaco": bytes(code_object),  # noqa: RUF001
        "demo/empty": b"",
        "demo/plain.so": library_calling(name="plain.so"),
        "demo-1.0.data/scripts/run": b"#!/bin/sh\n",
    }
    source = make_wheel(tmp_path, {**package, **kept})

    output = rocmbundle.vendor(source)

    with zipfile.ZipFile(source) as old, zipfile.ZipFile(output) as new:
        for name in kept:
            a, b = old.getinfo(name), new.getinfo(name)
            assert (b.compress_size, b.external_attr, b.date_time) == (
                a.compress_size,
                a.external_attr,
                a.date_time,
            )
            assert new.read(name) == kept[name]
    install(output, tmp_path / "site")


def test_a_download_and_a_fetched_bundle_give_the_same_bytes(cli, wheel, project):
    outcome = cli("vendor", wheel, "--rocm", "6.2", "--component", "lld,headers", "-w", "a")
    assert "Downloading ROCm 6.2" in outcome.err
    assert not (project / "third_party").exists()
    rocmbundle.fetch(rocm="6.2")

    again = cli("vendor", wheel, "--component", "headers", "--component", "lld", "-w", "b")

    assert f"Taking ROCm 6.2.0 from {project}/third_party/rocm" in again.err
    assert snapshot(Path("a")) == snapshot(Path("b"))


def test_source_date_epoch_dates_every_member(wheel, bundle, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")

    with zipfile.ZipFile(rocmbundle.vendor(wheel)) as archive:
        assert {info.date_time for info in archive.infolist()} == {(2023, 11, 14, 22, 13, 20)}


@pytest.fixture
def roomy(bundle, tmp_path, package):
    """A wheel with a graft of several pieces."""
    noise = ",".join(map(str, random.Random(0).choices(range(16), k=50_000)))
    source = f"char table[5 << 20] = {{{noise}}}; int probe_big(void) {{ return 1; }}"
    big = compile_c(tmp_path / "libbig.so", source)
    extension = library_calling(big, flags=[f"-Wl,-rpath,{tmp_path}"])
    return make_wheel(tmp_path / "dist", {**package, "demo/other.so": extension, "demo/text": noise.encode()})


def test_the_bytes_depend_on_nothing_but_the_input(roomy, tmp_path, project):
    right = rocmbundle.vendor(roomy).read_bytes()
    moved = shutil.copytree(project, tmp_path / "else where", symlinks=True)
    cases = {
        "warm cache": "",
        "umask and time zone": "umask 077; TZ=Asia/Tokyo PYTHONHASHSEED=5 ROCMBUNDLE_CACHE=cold",
        "one core": f"ROCMBUNDLE_CACHE=other taskset -c {min(os.sched_getaffinity(0))}",
        "a cache that cannot be": "ROCMBUNDLE_CACHE=/dev/null/x",
    }

    for case, prefix in cases.items():
        script = f'{prefix} "$0" vendor "$1" -w "$2"'
        subprocess.run(["sh", "-c", script, ROCMBUNDLE, roomy, case], cwd=moved, check=True)
        assert [path.read_bytes() == right for path in (moved / case).iterdir()] == [True], case
    assert not [
        name
        for name, data in members_of(next(Path("wheelhouse").iterdir())).items()
        if bytes(tmp_path) in data
    ]


def test_vendored_libraries_are_compressed_once_unless_the_cache_is_damaged(roomy, tmp_path, monkeypatch):
    sizes, compress = [], zipwriter.compress_piece
    monkeypatch.setattr(
        zipwriter,
        "compress_piece",
        lambda piece, *a, **k: sizes.append(len(piece)) or compress(piece, *a, **k),
    )

    def compressed(**options):
        sizes.clear()
        return rocmbundle.vendor(roomy, **options).read_bytes(), sum(sizes) > 5 << 20

    right, is_cold = compressed()
    assert (is_cold, compressed()) == (True, (right, False))
    assert compressed(zip_compression_level=1)[1]
    for path in tmp_path.glob("cache/*/pieces/*"):
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert compressed() == (right, True)


def test_a_level_applies_to_every_member_and_stored_ones_are_compressed_by_default(cli, roomy):
    def packed_size(*arguments):
        with zipfile.ZipFile(cli("vendor", *arguments).out.strip()) as archive:
            assert archive.testzip() is None
            return archive.getinfo("demo/text").compress_size

    text = members_of(roomy)["demo/text"]
    assert packed_size(roomy, "-z", "9") < packed_size(roomy) < packed_size(roomy, "-z", "0") == len(text)
    assert packed_size(next(Path("wheelhouse").iterdir()), "-w", "again") < len(text) / 2
    os.environ["AUDITWHEEL_ZIP_COMPRESSION_LEVEL"] = "0"
    assert packed_size(roomy) == len(text)
    assert cli("vendor", roomy, "-z", "10").status == 2


def install_with(installer, wheel, site):
    if installer == "installer":
        return install(wheel, site)
    pip = {
        "pip": ["pip", "install", "--no-compile"],
        "uv": ["uv", "pip", "install", "--no-cache", "--offline"],
    }
    command = [sys.executable, "-m", *pip[installer], "--quiet", "--no-index", "--target", site, wheel]
    subprocess.run(command, check=True)
    return site


@pytest.mark.parametrize("installer", ["pip", "uv", "installer"])
@pytest.mark.parametrize("zip64_from", [zipwriter._ZIP64_FROM, 5000], ids=["plain", "zip64"])
def test_each_installer_takes_the_result_with_its_execute_bits(
    wheel, bundle, tmp_path, monkeypatch, installer, zip64_from
):
    monkeypatch.setattr(zipwriter, "_ZIP64_FROM", zip64_from)

    site = install_with(installer, rocmbundle.vendor(wheel, component="lld"), tmp_path / "site")

    assert subprocess.check_output([site / BUNDLE / "llvm/bin/ld.lld"], env={}) == b"tiny LLD\n"
    assert not (site / "demo/__init__.py").stat().st_mode & 0o111
    assert run_python(CALL_EXTENSION, site=site)[0] == 1


@pytest.mark.huge
@pytest.mark.parametrize("level", [None, 0], ids=["a large member", "a large archive"])
def test_each_installer_takes_over_4_gib_and_65_535_members(tmp_path, package, bundle, level):
    size = 4_400_000_000
    many = {f"demo/many/{number // 1000}/{number}": b"%d" % number for number in range(66_000)}
    wheel = make_wheel(tmp_path / "dist", {**package, **many, "demo/a large one": bytes(size)})

    output = rocmbundle.vendor(wheel, component="lld", zip_compression_level=level)

    assert (output.stat().st_size > size) == (level == 0)
    for installer in ("pip", "uv", "installer"):
        site = install_with(installer, output, tmp_path / "site")
        assert (site / "demo/a large one").stat().st_size == size
        assert len(list(site.glob("demo/many/*/*"))) == len(many)
        assert subprocess.check_output([site / BUNDLE / "llvm/bin/ld.lld"], env={}) == b"tiny LLD\n"
        shutil.rmtree(site)
    output.unlink()

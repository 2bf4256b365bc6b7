"""The cache, --offline, and runs side by side."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

import rocmbundle
from helpers import ROCMBUNDLE, needs_programs, snapshot
from rocmbundle.repo.cache import Cache

SOURCES = [{"rocm": "6.2"}, {"rocm": "6.2", "distro": "jammy", "os_libs": "repo"}, {"rocm": "7.14"}]


def forget_mirrors():
    """The default servers, which the suite's guard keeps out of reach."""
    del os.environ["ROCMBUNDLE_MIRROR"], os.environ["ROCMBUNDLE_OS_MIRROR"]


@pytest.mark.parametrize("options", SOURCES, ids=str)
@pytest.mark.parametrize("warm_up", [rocmbundle.fetch, rocmbundle.lock])
def test_a_cache_that_ci_has_restored_elsewhere_serves_offline(server, tmp_path, options, warm_up):
    online = snapshot(rocmbundle.fetch(dest="online", **options).path)
    shutil.rmtree(tmp_path / "cache")
    warm_up(**options)
    # As an archive would that keeps no dates, modes, links or empty files.
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_file() and path.stat().st_size:
            copy = tmp_path / "restored" / path.relative_to(tmp_path / "cache")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    shutil.rmtree(tmp_path / "cache")
    os.environ["ROCMBUNDLE_CACHE"] = str(tmp_path / "restored")
    server.requests.clear()

    assert snapshot(rocmbundle.fetch(dest="offline", offline=True, **options).path) == online
    assert server.requests == []


def test_a_folder_fills_the_cache_even_offline_and_is_not_needed_afterwards(cli):
    assert cli("fetch", "--rocm", "6.2", "--offline", "--component", "compiler").status == 0
    alone = snapshot(rocmbundle.fetch(rocm="6.2", dest="online", component="lld").path)
    forget_mirrors()

    assert snapshot(rocmbundle.fetch(rocm="6.2", component="lld", offline=True).path) == alone


def test_fewer_components_give_the_same_bytes_from_a_fuller_cache(tmp_path):
    cold = snapshot(rocmbundle.fetch(rocm="6.2", dest="cold").path)
    shutil.rmtree(tmp_path / "cache")
    rocmbundle.fetch(rocm="6.2", component="compiler")

    assert snapshot(rocmbundle.fetch(rocm="6.2", dest="warm").path) == cold


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--rocm", "7.2.4", "--component", "lld"], "lacks rocm-llvm of ROCm 7.2.4 for el8"),
        (["--rocm", "6.2", "--component", "hsa"], "lacks hsa-rocr of ROCm 6.2.0"),
        (["--rocm", "6.2", "--component", "lld", "--os-libs", "repo", "--distro", "el9"], "for el9"),
    ],
)
def test_offline_names_what_the_cache_lacks(cli, server, arguments, words):
    cli("fetch", "--rocm", "6.2", "--component", "lld")
    server.requests.clear()

    outcome = cli("fetch", "--offline", *arguments)

    assert (outcome.status, server.requests) == (1, [])
    assert words in outcome.err
    assert "once without --offline" in outcome.err


DAMAGE = {
    "changed": lambda path: path.write_bytes(path.read_bytes()[:-2] + b"?!"),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": Path.unlink,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["packages/*/*/0", "packages/*/*/listing.json", "indexes/*", "pins/*"])
def test_a_damaged_entry_is_made_again_and_never_used_offline(cli, server, tmp_path, pattern, damage):
    whole = snapshot(rocmbundle.fetch(rocm="6.2").path)
    paths = list(tmp_path.glob(f"cache/*/{pattern}"))
    assert paths
    for path in paths:
        DAMAGE[damage](path)

    offline = cli("fetch", "--rocm", "6.2", "--force", "--offline")
    assert offline.status == 0 if pattern == "indexes/*" else "error: the cache lacks" in offline.err
    assert snapshot(Path("third_party/rocm")) == whole
    assert snapshot(rocmbundle.fetch(rocm="6.2", force=True).path) == whole
    assert snapshot(rocmbundle.fetch(rocm="6.2", force=True, offline=True).path) == whole


def test_four_runs_at_once_download_each_package_once_and_leave_one_whole_bundle(server):
    command = [ROCMBUNDLE, "fetch", "--rocm", "6.2"]
    runs = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(4)]

    assert [run.wait() for run in runs] == [0] * 4
    packages = [path for path in server.requests if path.endswith(".rpm")]
    assert len(packages) == len(set(packages))
    assert os.listdir("third_party") == ["rocm"]
    assert snapshot(Path("third_party/rocm")) == snapshot(rocmbundle.fetch(rocm="6.2", dest="alone").path)


def test_runs_with_caches_and_releases_of_their_own_leave_one_of_their_bundles(tmp_path):
    releases = ["6.2", "7.2.4", "7.14", "10.2"]
    runs = [
        subprocess.Popen(
            [ROCMBUNDLE, "fetch", "--rocm", release],
            env={**os.environ, "ROCMBUNDLE_CACHE": str(tmp_path / release)},
            stderr=subprocess.DEVNULL,
        )
        for release in releases
    ]

    assert [run.wait() for run in runs] == [0] * 4
    assert os.listdir("third_party") == ["rocm"]
    bundles = [snapshot(rocmbundle.fetch(rocm=release, dest=release).path) for release in releases]
    assert snapshot(Path("third_party/rocm")) in bundles


def test_the_cache_command_shows_and_cleans_only_our_own_entries(cli, tmp_path):
    folder = tmp_path / "cache"
    assert (cli("cache", "dir").out, cli("cache", "clean").status) == (f"{folder}\n", 0)
    assert not folder.exists()
    cli("fetch", "--rocm", "6.2")
    older = folder / "v1/packages" / ("a" * 64) / "0"
    older.parent.mkdir(parents=True)
    older.write_text("of an older rocmbundle")
    (rule,) = folder.glob("*/.gitignore")
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and path != rule)
    foreign = [folder / "notes.txt", folder / "v1/packages/mine.txt"]
    for path in foreign:
        path.write_text("mine")

    assert json.loads(cli("cache", "size", "--json").out) == {"dir": str(folder), "size": size}
    assert cli("cache").out == f"{size / 1e6:.1f} MB in {folder}\n"
    assert json.loads(cli("cache", "clean", "--json").out)["freed"] == size
    assert {path for path in folder.rglob("*") if path.is_file() and path.stat().st_size} == {*foreign, rule}
    assert cli("fetch", "--rocm", "6.2", "--force").status == 0


def test_cleaning_waits_for_a_run_that_uses_the_cache(server):
    cache = Cache(os.environ)
    cleaner = threading.Thread(target=cache.clean)

    def clean_meanwhile(handler):
        if "/xz-libs-" in handler.path:  # the last download, when the others are in the cache
            cleaner.start()
            cleaner.join(0.5)

    server.intercept = clean_meanwhile

    assert rocmbundle.fetch(rocm="6.2").find("amdhip64")
    cleaner.join()
    assert cache.size() == 0


def test_a_cache_that_cannot_be_written_serves_what_it_has(server, tmp_path):
    whole = snapshot(rocmbundle.fetch(rocm="6.2", dest="first").path)
    subprocess.run(["chmod", "-R", "a-w", tmp_path / "cache"], check=True)
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []

    def fetch(*options):
        return subprocess.run([*as_anyone, ROCMBUNDLE, "fetch", *options], capture_output=True, text=True)

    for dest, options in (("online", []), ("offline", ["--offline"])):
        assert fetch("--rocm", "6.2", "--dest", dest, *options).returncode == 0
        assert snapshot(Path(dest)) == whole
    assert "cannot use the cache in" in fetch("--rocm", "7.2.4").stderr


def test_a_file_in_place_of_an_entry_is_replaced(tmp_path):
    rocmbundle.fetch(rocm="6.2")
    for entry in tmp_path.glob("cache/*/packages/*"):
        shutil.rmtree(entry)
        entry.touch()

    assert rocmbundle.fetch(rocm="6.2", force=True).find("amdhip64")


@needs_programs("git")
def test_a_cache_in_a_project_stays_out_of_commits():
    os.environ["ROCMBUNDLE_CACHE"] = "kept here"
    subprocess.run(["git", "init", "-q"], check=True)

    rocmbundle.fetch(rocm="6.2")

    assert subprocess.run(["git", "status", "--short"], check=True, capture_output=True).stdout == b""

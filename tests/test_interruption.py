"""Runs that are killed, or run out of disk."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import rocmbundle
from helpers import ROCMBUNDLE, needs_namespaces, reply, run_until, served_bytes, snapshot
from rocmbundle.model import files

BUNDLE = Path("third_party/rocm")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_during_a_download_leaves_nothing_in_the_way(server, project, number):
    reached, released = threading.Event(), threading.Event()

    def stall(handler):
        if "/comgr-" in handler.path and not released.is_set():
            reply(handler, 200, served_bytes(handler)[:100], length=9999)
            reached.set()
            return released.wait(30)
        return False

    server.intercept = stall
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    program = (
        "import signal, rocmbundle.cli; signal.signal(2, signal.default_int_handler); rocmbundle.cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", program, "fetch"], stderr=subprocess.PIPE, text=True) as run:
        assert reached.wait(30)
        run.send_signal(number)
        status = run.wait(20)
        released.set()
        assert (status, "Traceback" in run.stderr.read()) == (-number, False)
    assert snapshot(project) == {}
    assert rocmbundle.fetch().release == (7, 2, 4)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_at_any_stage_leaves_the_old_bundle_or_the_new(tmp_path, number):
    arguments = ["fetch", "--rocm", "6.2", "--component", "lld"]
    os.environ["TMPDIR"] = str(tmp_path)
    new = snapshot(rocmbundle.fetch(rocm="6.2", component="lld", dest="new").path)
    old = snapshot(rocmbundle.fetch(rocm="7.2.4", component="lld", dest="old").path)

    def stopped_at(change):
        for folder in ("third_party", tmp_path / "cache"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree("old", BUNDLE, symlinks=True)
        return run_until(number, change, *arguments)

    total = int(stopped_at(-1).stdout.split()[-1])
    outcomes = set()
    for change in range(0, total, total // 24):
        run = stopped_at(change)
        if run.returncode == 0 and int(run.stdout.split()[-1]) <= change:
            break  # threads race to make the same folders, so this run had fewer changes
        assert (run.returncode, "Traceback" in run.stderr) == (-number, False), run.stderr
        assert snapshot(BUNDLE) in (old, new)
        outcomes.add(snapshot(BUNDLE) == new)
        assert snapshot(rocmbundle.fetch(rocm="6.2", component="lld").path) == new
        assert os.listdir("third_party") == ["rocm"]
    assert outcomes == {False, True}


def test_a_bundle_is_swapped_with_no_moment_of_absence(monkeypatch):
    rocmbundle.fetch(rocm="6.2")
    rename = Path.rename

    def watched(path, target):
        result = rename(path, target)
        assert (BUNDLE / "bundle.json").exists()
        return result

    monkeypatch.setattr(Path, "rename", watched)

    assert rocmbundle.fetch(rocm="7.2.4").release == (7, 2, 4)


def test_a_file_system_that_cannot_swap_gets_two_renames(monkeypatch):
    rocmbundle.fetch(rocm="6.2")
    monkeypatch.setattr(files, "_exchange", lambda *_: False)

    assert rocmbundle.fetch(rocm="7.2.4").release == (7, 2, 4)
    assert os.listdir("third_party") == ["rocm"]


@pytest.mark.parametrize(("full", "words"), [("cache", "use the cache in"), ("dest", "cannot write")])
@needs_namespaces
def test_a_full_disk_is_named_and_the_old_bundle_stays(server, tmp_path, full, words):
    old = snapshot(rocmbundle.fetch(rocm="7.2.4", dest="old").path)
    Path("disk").mkdir()
    dest = "disk/rocm" if full == "dest" else "rocm"
    script = f"""
        mount -t tmpfs -o size={"400k" if full == "dest" else "100k"} none disk && cp -a old {dest} || exit 9
        {"ROCMBUNDLE_CACHE=disk" * (full == "cache")} "$0" fetch --rocm 6.2 --dest {dest}
        status=$?
        cp -a {dest} after && find disk -name '*partial*' -size +0 > leftovers
        exit $status"""

    run = subprocess.run(["unshare", "-rm", "sh", "-c", script, ROCMBUNDLE], capture_output=True, text=True)

    message = run.stderr.partition("error: ")[2]
    assert (run.returncode, words in message, "No space left on device" in message) == (1, True, True), (
        run.stderr
    )
    assert snapshot(Path("after")) == old
    assert Path("leftovers").read_text() == ""

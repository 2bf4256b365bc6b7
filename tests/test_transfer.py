"""Fetching from a server that misbehaves."""

import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

import rocmbundle
from helpers import ROCMBUNDLE, mirror_of, reply, served_bytes, snapshot
from rocmbundle.repo import decoder, http
from rocmbundle.repo.decompression import zstd
from rocmbundle.repo.mirror import open_mirror
from standin import tiny
from standin.apt import write_apt
from standin.server import serve


def flipped(handler, position):
    data = bytearray(served_bytes(handler))
    data[position] ^= 1
    return reply(handler, 200, data)


PATIENCE = 0.3


@pytest.fixture(autouse=True)
def impatient(monkeypatch, request):
    if "silent" in request.node.name or "stalled" in request.node.name:
        monkeypatch.setattr(http, "_TIMEOUT_SECONDS", (5, PATIENCE))


FAULTS = {
    "bit flipped in the payload": (lambda handler: flipped(handler, -100), "wrong checksum"),
    "bit flipped in the header": (lambda handler: flipped(handler, 20), "wrong checksum"),
    "longer": (lambda handler: reply(handler, 200, served_bytes(handler) + b"x"), "is longer than"),
    "html": (lambda handler: reply(handler, 200, b"<html>Log in</html>"), "is an HTML page"),
    "bit flipped in the signature": (lambda handler: flipped(handler, 400), "wrong checksum"),
    "cut": (lambda handler: reply(handler, 200, served_bytes(handler)[:500], length=9999), "broke off"),
    "silent": (lambda handler: not time.sleep(PATIENCE * 2), "timed out"),
    "stalled": (lambda h: reply(h, 200, length=9999) and not time.sleep(PATIENCE * 2), "timed out"),
    "gone": (lambda handler: reply(handler, 404), "answered 404"),
    "bad redirect": (
        lambda handler: reply(handler, 302, headers=[("Location", "http://[x")]),
        "cannot reach",
    ),
    "overloaded": (lambda handler: reply(handler, 503), "answered 503"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_is_a_clear_error_and_the_old_bundle_stays(cli, server, project, fault):
    misbehave, words = FAULTS[fault]
    cli("fetch", "--rocm", "7.2.4")
    before = snapshot(project)
    server.intercept = lambda handler: "/comgr-" in handler.path and misbehave(handler)

    outcome = cli("fetch", "--rocm", "6.2")

    assert outcome.status == 1
    message = outcome.err.partition("error: ")[2]
    assert words in message
    assert f"{server.url}/amd/rocm/el8/6.2/main/comgr-2.8.0.60200-66.el8.x86_64.rpm" in message
    assert snapshot(project) == before
    assert sum("/comgr-2.8" in path for path in server.requests) <= 8
    server.intercept = lambda handler: False
    assert cli("fetch", "--rocm", "6.2").status == 0, "the bad bytes were cached"


@pytest.mark.parametrize(
    ("target", "is_locked"),
    [
        *(
            (target, False)
            for target in ("/comgr-", "/numactl-libs-", "-primary.xml.gz", "/comgr_", "/InRelease")
        ),
        ("/comgr-", True),
    ],
)
@pytest.mark.parametrize(
    "fault", ["bit flipped in the payload", "cut", "gone", "overloaded", "html", "stalled"]
)
def test_a_passing_fault_is_overcome(server, tmp_path, fault, target, is_locked):
    options = {
        "rocm": "6.2",
        "os_libs": "repo",
        "distro": "jammy" if target in ("/comgr_", "/InRelease") else "el8",
    }
    if is_locked:
        rocmbundle.lock(**options)
    right = snapshot(rocmbundle.fetch(dest="undisturbed", **options).path)
    shutil.rmtree(tmp_path / "cache")
    server.requests.clear()
    struck = set()

    def once(handler):
        is_due = target in handler.path and handler.path not in struck
        struck.add(handler.path)
        return is_due and FAULTS[fault][0](handler)

    server.intercept = once

    assert snapshot(rocmbundle.fetch(**options).path) == right
    assert max(server.requests.count(path) for path in struck if target in path) == 2


@pytest.mark.parametrize("answer", ["206", "200", "206 from further back"])
def test_a_download_that_is_cut_again_and_again_goes_on_where_it_stopped(server, answer):
    starts = []

    def cut_short(handler):
        if "/comgr-" not in handler.path:
            return False
        data, start = served_bytes(handler), int(handler.headers.get("Range", "bytes=0-")[6:-1])
        starts.append(start)
        first = {"206": start, "200": 0}.get(answer, start // 2)
        stated = [("Content-Range", f"bytes {first}-{len(data) - 1}/{len(data)}")]
        status, headers = (206, stated) if start and answer != "200" else (200, [])
        return reply(handler, status, data[first : start + 1000], length=len(data) - first, headers=headers)

    server.intercept = cut_short

    assert rocmbundle.fetch(rocm="6.2").find("amd_comgr")
    assert starts == list(range(0, 1000 * max(len(starts), 6), 1000))


def test_a_server_that_gives_a_byte_at_a_time_is_given_up_on(cli, server):
    def trickle(handler):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        return "/comgr-" in handler.path and reply(
            handler, 200, served_bytes(handler)[: start + 1], length=9999
        )

    server.intercept = trickle

    assert "broke off" in cli("fetch", "--rocm", "6.2").err.partition("error: ")[2]
    assert sum("/comgr-" in path for path in server.requests) == 100


@pytest.mark.parametrize("distro", ["el8", "jammy"])
def test_an_index_that_names_deleted_packages_is_read_again(tmp_path, distro):
    for name, release in (("old", "65"), ("new", "66")):
        rpms = [replace(rpm, release=release) for rpm in tiny.rocm_packages("6.2.0")]
        write_apt(mirror_of(rpms, tmp_path / name) / "rocm/apt/6.2", "jammy", rpms)

    def lagging_edge(handler):
        old = tmp_path / "old" / handler.path[1:]
        is_stale = "/repodata/" in handler.path or "/dists/" in handler.path
        return (
            is_stale
            and handler.headers["Cache-Control"] != "no-cache"
            and reply(handler, 200, old.read_bytes())
        )

    with serve(tmp_path / "new") as server:
        server.intercept = lagging_edge
        root = rocmbundle.fetch(rocm="6.2", distro=distro, component="headers", mirror=server.url)

    assert [path for path in server.requests if "-65" in path]
    assert "-65" not in (root.path / "bundle.json").read_text()


def test_an_edge_that_answers_404_for_an_index_that_exists_is_bypassed(server):
    server.intercept = lambda h: (
        h.path.endswith("repomd.xml") and not h.headers["Cache-Control"] and reply(h, 404)
    )

    assert rocmbundle.fetch(rocm="6.2").release == (6, 2, 0)


def test_a_stale_index_is_asked_for_again_past_the_caches(server):
    def stale_unless_told(handler):
        is_stale = handler.path.endswith("repomd.xml") and handler.headers["Cache-Control"] != "no-cache"
        return is_stale and reply(handler, 200, served_bytes(handler).replace(b"-primary", b"-deleted"))

    server.intercept = stale_unless_told

    assert rocmbundle.fetch(rocm="6.2").release == (6, 2, 0)


@pytest.mark.parametrize("status", [404, 500])
def test_rhel8_stands_in_when_the_index_under_el8_is_broken(tmp_path, status):
    for folder in ("el8", "rhel8"):
        mirror_of(tiny.rocm_packages("6.2.0"), tmp_path / "m", f"rocm/{folder}/6.2/main")

    with serve(tmp_path / "m") as server:
        server.intercept = lambda h: "/el8/" in h.path and "primary" in h.path and reply(h, status)
        root = rocmbundle.fetch(rocm="6.2", component="headers", mirror=server.url)

    assert "rocm/rhel8/" in (root.path / "bundle.json").read_text()


@pytest.mark.parametrize(("asked", "pause"), [("1", "1"), ("86400", "1.5"), ("tomorrow", "0.005")])
def test_a_busy_server_is_left_alone_as_long_as_it_asks_within_reason(cli, server, monkeypatch, asked, pause):
    monkeypatch.setattr(http, "_LONGEST_PAUSE", 1.5)
    server.intercept = lambda h: len(server.requests) == 1 and reply(h, 429, headers=[("Retry-After", asked)])

    outcome = cli("fetch", "--rocm", "6.2", "--component", "headers", "--os-libs", "host")

    assert (outcome.status, f"Trying again in {pause} s" in outcome.err) == (0, True)


def test_a_failed_call_lets_go_of_the_cache_while_the_server_is_silent(cli, server):
    reached, released = threading.Event(), threading.Event()

    def stall_one_and_refuse_another(handler):
        if "/hip-devel-" in handler.path:
            reached.set()
            return released.wait(60)
        return "/hsa-rocr-devel-" in handler.path and reached.wait(60) and reply(handler, 401)

    server.intercept = stall_one_and_refuse_another
    assert cli("fetch", "--rocm", "6.2", "--component", "headers").status == 1
    server.intercept = lambda _: False
    outcome = cli("fetch", "--rocm", "6.2", "--component", "headers")
    released.set()

    assert (outcome.status, "Waiting for another run" in outcome.err) == (0, False)


def test_an_index_labelled_as_gzip_encoded_keeps_its_checksum(server):
    label = [("Content-Encoding", "gzip")]
    server.intercept = lambda h: h.path.endswith(".gz") and reply(h, 200, served_bytes(h), headers=label)

    assert rocmbundle.fetch(rocm="6.2").release == (6, 2, 0)


def test_a_web_page_in_place_of_the_index_is_called_that(cli, server):
    server.intercept = lambda handler: reply(handler, 200, b"<!DOCTYPE html><HTML><p>Welcome")

    assert "repomd.xml is not an index: it is an HTML page" in cli("fetch").err


def test_a_silent_server_does_not_hold_back_another_error(server):
    released = threading.Event()
    server.intercept = lambda handler: "/almalinux/" in handler.path and released.wait(120)

    run = subprocess.run([ROCMBUNDLE, "fetch", "--rocm", "6.3"], capture_output=True, text=True, timeout=50)
    released.set()

    assert "found no repository for ROCm 6.3" in run.stderr


def test_what_came_before_a_stall_is_kept(monkeypatch, server, tmp_path):
    monkeypatch.setattr(http, "_TIMEOUT_SECONDS", (5, 0.2))
    data, released = os.urandom(1_500_000), threading.Event()

    def stall(handler):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        part = [("Content-Range", f"bytes {start}-")]
        reply(handler, 206, data[start : start + 700_000], length=len(data) - start, headers=part)
        return start + 700_000 >= len(data) or released.wait(60)

    server.intercept = stall
    try:
        with closing(open_mirror(server.url, "--mirror", threading.Event(), offline=False)) as mirror:
            assert b"".join(mirror.read("file")) == data
    finally:
        released.set()


def test_the_suite_refuses_other_hosts_here_and_in_children():
    # The event is only announced: no socket is opened.
    announce = "import sys; sys.audit('socket.getaddrinfo', 'host.invalid', 443, 0, 0, 0)"

    with pytest.raises(RuntimeError, match="tried to reach"):
        exec(announce)
    assert b"tried to reach" in subprocess.run([sys.executable, "-c", announce], capture_output=True).stderr


def test_a_damaged_index_gives_its_window_back(cli, tmp_path):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 27})
    packed = compressor.compress(b"</package></package>") + compressor.flush()
    folder = tmp_path / "m/rocm/el8/6.2/main/repodata"
    folder.mkdir(parents=True)
    (folder / "primary.zst").write_bytes(packed)
    checksum = f'<checksum type="sha256">{hashlib.sha256(packed).hexdigest()}</checksum>'
    data = f'<data type="primary">{checksum}<location href="repodata/primary.zst"/></data>'
    (folder / "repomd.xml").write_text(f"<repomd>{data}</repomd>")

    with pytest.raises(rocmbundle.RocmBundleError, match="is not an index") as still_held:
        rocmbundle.fetch(rocm="6.2", mirror=tmp_path / "m")

    assert decoder._windows.take(decoder.LARGEST_WINDOW), still_held
    decoder._windows.give_back(decoder.LARGEST_WINDOW)

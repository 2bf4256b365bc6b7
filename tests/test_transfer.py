"""Fetching from a server that misbehaves."""

import base64
import os
import pty
import signal
import socket
import subprocess
import sys
import threading

import pytest

import rocmbundle
from helpers import ROCMBUNDLE, reply, served_bytes, snapshot


def flipped(handler, position):
    data = bytearray(served_bytes(handler))
    data[position] ^= 1
    return reply(handler, 200, data)


FAULTS = {
    "bit flipped in the payload": (lambda handler: flipped(handler, -100), "wrong checksum"),
    "bit flipped in the header": (lambda handler: flipped(handler, 20), "wrong checksum"),
    "longer": (lambda handler: reply(handler, 200, served_bytes(handler) + b"x"), "is longer than"),
    "html": (lambda handler: reply(handler, 200, b"<html>Log in</html>"), "is an HTML page"),
    "cut": (lambda handler: reply(handler, 200, served_bytes(handler)[:500], length=9999), "broke off"),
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
    server.intercept = lambda handler: False
    assert cli("fetch", "--rocm", "6.2").status == 0, "the bad bytes were cached"


@pytest.mark.parametrize("target", ["/comgr-", "/numactl-libs-", "-primary.xml.gz"])
@pytest.mark.parametrize("fault", ["bit flipped in the payload", "cut", "gone", "overloaded"])
def test_a_passing_fault_is_overcome(server, fault, target):
    struck = set()

    def once(handler):
        is_due = target in handler.path and handler.path not in struck
        struck.add(handler.path)
        return is_due and FAULTS[fault][0](handler)

    server.intercept = once

    assert rocmbundle.fetch(rocm="6.2").release == (6, 2, 0)
    assert max(server.requests.count(path) for path in struck if target in path) == 2


def test_a_stale_index_is_asked_for_again_past_the_caches(server):
    def stale_unless_told(handler):
        is_stale = handler.path.endswith("repomd.xml") and handler.headers["Cache-Control"] != "no-cache"
        return is_stale and reply(handler, 200, served_bytes(handler).replace(b"-primary", b"-deleted"))

    server.intercept = stale_unless_told

    assert rocmbundle.fetch(rocm="6.2").release == (6, 2, 0)


def test_an_index_labelled_as_gzip_encoded_keeps_its_checksum(server):
    label = [("Content-Encoding", "gzip")]
    server.intercept = lambda h: h.path.endswith(".gz") and reply(h, 200, served_bytes(h), headers=label)

    assert rocmbundle.fetch(rocm="6.2").release == (6, 2, 0)


def test_a_web_page_in_place_of_the_index_is_called_that(cli, server):
    server.intercept = lambda handler: reply(handler, 200, b"<!DOCTYPE html><HTML><p>Welcome")

    assert "repomd.xml is not an index: it is an HTML page" in cli("fetch").err


def test_an_unreachable_server_is_named_without_its_password(cli, project):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unlistening.getsockname()[1]}"
        outcome = cli("fetch", "--mirror", f"http://me:hunter2@{host}/amd")

    assert outcome.status == 1
    assert (
        f"cannot reach http://{host}/amd/rocm/el8/7.2.4/main/repodata/repomd.xml: Connection refused"
        in outcome.err
    )
    assert "hunter2" not in outcome.err
    assert snapshot(project) == {}


def test_credentials_reach_the_server_and_nothing_else(cli, server, tmp_path, caplog):
    caplog.set_level("DEBUG")
    expected = f"Basic {base64.b64encode(b'me:hunter2/@').decode()}"
    server.intercept = lambda h: (
        "/amd/" in h.path and h.headers["Authorization"] != expected and reply(h, 401)
    )

    refused = cli("fetch", "--mirror", server.url.replace("//", "//me:hunter2@") + "/amd")
    accepted = cli("fetch", "--mirror", server.url.replace("//", "//me:hunter2%2F%40@") + "/amd/")

    assert "answered 401" in refused.err
    assert accepted.status == 0
    assert "hunter2" not in refused.err + accepted.err + caplog.text + repr(snapshot(tmp_path))


@pytest.mark.parametrize(
    "arguments",
    [
        ["--mirror", "http://me:hunter2/x@127.0.0.1/"],
        ["--mirror", "http://127.0.0.1/?token=hunter2"],
        ["--mirror", "htp://me:hunter2@127.0.0.1/"],
        ["--mirror", "me:hunter2@127.0.0.1/amd"],
        ["--mirror", "https:/me:hunter2@127.0.0.1/amd"],
        ["--mirror", "hunter2@127.0.0.1/amd"],
        ["--miror", "http://me:hunter2@127.0.0.1/"],
        ["--miror=http://hunter2@127.0.0.1/"],
    ],
)
def test_a_mistyped_url_is_refused_without_showing_its_password(cli, arguments):
    outcome = cli("fetch", *arguments)

    assert outcome.status == 2
    assert "hunter2" not in outcome.err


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


def test_a_silent_server_does_not_hold_back_another_error(server):
    released = threading.Event()
    server.intercept = lambda handler: "/almalinux/" in handler.path and released.wait(120)

    run = subprocess.run([ROCMBUNDLE, "fetch", "--rocm", "6.3"], capture_output=True, text=True, timeout=50)
    released.set()

    assert "found no repository for ROCm 6.3" in run.stderr


def test_a_terminal_gets_bars_and_a_log_plain_lines(tmp_path):
    log = subprocess.run([ROCMBUNDLE, "fetch", "--dest", "a"], capture_output=True, check=True).stderr
    ours, theirs = pty.openpty()
    environment = {
        **os.environ,
        "TERM": "xterm",
        "LANG": "C.UTF-8",
        "ROCMBUNDLE_CACHE": str(tmp_path / "other"),
    }
    screen = b""
    with (
        subprocess.Popen([ROCMBUNDLE, "fetch"], stderr=theirs, env=environment),
        open(ours, "rb", 0) as terminal,
    ):
        os.close(theirs)
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012 - how a terminal says that it has closed
            while True:
                screen += terminal.read(4096)

    assert "━".encode() in screen
    assert b"Downloading comgr-3.0.0.70204-93.el8.x86_64.rpm" in log
    assert log.isascii()
    assert not {*b"\x1b\r"} & {*log}


def test_the_suite_refuses_other_hosts_here_and_in_children():
    # The event is only announced: no socket is opened.
    announce = "import sys; sys.audit('socket.getaddrinfo', 'host.invalid', 443, 0, 0, 0)"

    with pytest.raises(RuntimeError, match="tried to reach"):
        exec(announce)
    assert b"tried to reach" in subprocess.run([sys.executable, "-c", announce], capture_output=True).stderr

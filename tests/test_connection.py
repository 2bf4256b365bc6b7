"""Credentials, proxies and certificates."""

import base64
import os
import socket
import ssl
import urllib.parse

import pytest
import trustme

import rocmbundle
from helpers import reply, snapshot
from standin.server import serve

HEADERS = ["fetch", "--rocm", "6.2", "--component", "headers", "--os-libs", "host"]
CERTIFICATE_VARIABLES = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "PIP_CERT"]


def basic(credentials):
    return f"Basic {base64.b64encode(credentials).decode()}"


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


def test_a_password_in_the_url_outlasts_a_redirect_and_beats_netrc(cli, server, tmp_path):
    (tmp_path / "netrc").write_text("default login other password wrong\n")
    os.environ["NETRC"] = str(tmp_path / "netrc")

    def move(handler):
        if handler.headers["Authorization"] != basic(b"me:hunter2"):
            return reply(handler, 401)
        new = handler.path.replace("/old/", "/amd/")
        return new != handler.path and reply(handler, 302, headers=[("Location", new)])

    server.intercept = move
    assert cli(*HEADERS, "--mirror", server.url.replace("//", "//me:hunter2@") + "/old").status == 0


def test_netrc_gives_the_password(cli, server, tmp_path):
    server.intercept = lambda h: h.headers["Authorization"] != basic(b"me:hunter2") and reply(h, 401)
    os.environ["HOME"] = str(tmp_path)

    assert "answered 401" in cli(*HEADERS).err
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
    assert cli(*HEADERS).status == 0


def test_a_password_does_not_follow_a_redirect_to_another_server(server, stand_in):
    with serve(stand_in) as other:
        seen = []
        other.intercept = lambda handler: seen.append(handler.headers["Authorization"])
        server.intercept = lambda h: reply(h, 302, headers=[("Location", other.url + h.path)])
        rocmbundle.fetch(rocm="6.2", mirror=server.url.replace("//", "//me:hunter2@") + "/amd")

    assert set(seen) == {None}


def test_a_proxy_is_used_with_its_password_unless_no_proxy_says_otherwise(cli, server, stand_in):
    def relay(handler):
        if handler.headers["Proxy-Authorization"] != basic(b"me:hunter2"):
            return reply(handler, 407)
        handler.path = urllib.parse.urlsplit(handler.path).path
        return False

    with serve(stand_in) as proxy:
        proxy.intercept = relay
        os.environ["HTTP_PROXY"] = proxy.url.replace("//", "//me:hunter3@")
        refused = cli(*HEADERS)
        os.environ["HTTP_PROXY"] = proxy.url.replace("//", "//me:hunter2@")
        assert (cli(*HEADERS).status, server.requests) == (0, [])
        os.environ["NO_PROXY"] = "127.0.0.1"
        assert cli(*HEADERS, "--force").status == 0

    assert "answered 407" in refused.err
    assert "hunter" not in refused.err
    assert server.requests


@pytest.mark.parametrize("variable", CERTIFICATE_VARIABLES)
def test_a_certificate_is_checked_against_the_bundles_that_pip_takes(cli, stand_in, tmp_path, variable):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in CERTIFICATE_VARIABLES:
        os.environ.pop(name, None)

    with serve(stand_in, tls=context) as server:
        refused = cli(*HEADERS, "--mirror", f"{server.url}/amd")
        os.environ[variable] = str(tmp_path / "ca.pem")
        other_name = cli(*HEADERS, "--mirror", f"{server.url.replace('127.0.0.1', 'localhost')}/amd")
        accepted = cli(*HEADERS, "--mirror", f"{server.url}/amd")

    assert "certificate verify failed" in refused.err
    assert "$REQUESTS_CA_BUNDLE" in refused.err
    assert (other_name.status, accepted.status) == (1, 0)

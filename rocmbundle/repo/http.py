"""A mirror that is reached over HTTP."""

from __future__ import annotations

import logging
import os
import re
import ssl
import threading
from collections.abc import Generator
from functools import cached_property
from itertools import count
from typing import Any
from urllib.parse import SplitResult, quote, unquote_to_bytes

import requests
import urllib3
from requests.adapters import HTTPAdapter

from rocmbundle.model.content import READ_SIZE
from rocmbundle.model.errors import (
    AbsentError,
    RepositoryError,
    ServerError,
    TransferError,
    without_credentials,
)

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = (15, 30)  # to connect, and between two reads
_FIRST_PAUSE = 0.5  # seconds; it doubles with each failure in a row
_LONGEST_PAUSE = 60  # or a Retry-After could have us sleep for hours
_TRIES, _TRIES_WHEN_BUSY = 4, 7  # in a row, without progress
_MOST_TRIES = 50
_SMALL_READ = 256 << 10
_BUSY = (408, 429, 500, 502, 503, 504)


class _SetbackError(Exception):
    """A failure that may pass. `verdict` is raised if it does not."""

    def __init__(self, verdict: RepositoryError, tries: int = _TRIES, least_pause: int = 0) -> None:
        self.verdict, self.tries, self.least_pause = verdict, tries, least_pause


class _Adapter(HTTPAdapter):
    """Like pip, trusts the system's certificates and $PIP_CERT as well as those that requests does."""

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = urllib3.util.create_urllib3_context()
        context.load_default_certs()
        if os.path.isfile(bundle := os.path.expanduser(os.environ.get("PIP_CERT", ""))):
            context.load_verify_locations(bundle)
        return context

    def build_connection_pool_key_attributes(self, *arguments: Any, **keywords: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **keywords)
        return host, {**pool, "ssl_context": self._tls} if host["scheme"] == "https" else pool


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """After a redirect requests lets .netrc replace a password that was given in the URL."""
        leaves = self.should_strip_auth(response.request.url, prepared_request.url)  # type: ignore[no-untyped-call]
        if leaves or not self.auth:
            super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]


class HttpMirror:
    def __init__(self, url: SplitResult, option: str, stopped: threading.Event) -> None:
        # The credentials leave the URL here, so that no message or log of requests can show them.
        self._base = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._option = option
        self._stopped = stopped
        self._session = _Session()
        self._session.headers["Accept-Encoding"] = "identity"
        if url.username is not None:
            self._session.auth = requests.auth.HTTPBasicAuth(
                unquote_to_bytes(url.username), unquote_to_bytes(url.password or "")
            )
        self._session.mount("https://", _Adapter())

    def describe(self, path: str) -> str:
        return f"{self._base}/{quote(path)}"

    def read(self, path: str, *, fresh: bool = False) -> Generator[bytes]:
        """A download that breaks off is taken up where it stopped."""
        url = self.describe(path)
        received = in_a_row = 0
        for tries in count(1):
            try:
                for chunk in self._read_from(url, received, fresh):
                    received += len(chunk)
                    in_a_row = 0
                    yield chunk
                return
            except _SetbackError as error:
                setback = error
            except (OSError, urllib3.exceptions.HTTPError) as error:
                verdict = TransferError(f"the download of {url} broke off: {_root_cause(error)}")
                setback = _SetbackError(verdict)
            in_a_row += 1
            if in_a_row >= setback.tries or tries >= _MOST_TRIES or self._stopped.is_set():
                raise setback.verdict
            pause = min(max(_FIRST_PAUSE * 2 ** (in_a_row - 1), setback.least_pause), _LONGEST_PAUSE)
            log.info("Trying again in %g s: %s", pause, str(setback.verdict).partition("\n")[0])
            if self._stopped.wait(pause):
                raise setback.verdict

    def close(self) -> None:
        self._session.close()

    def _read_from(self, url: str, start: int, fresh: bool) -> Generator[bytes]:
        headers = {"Cache-Control": "no-cache"} if fresh else {}
        with self._request(url, {**headers, "Range": f"bytes={start}-"} if start else headers) as response:
            self._check_status(response, url)
            surplus = start - _first_byte(response)  # a server may answer a range with the whole file
            if surplus < 0:
                raise TransferError(f"{url} answered with another part than was asked for")
            for chunk in _chunks(response):
                if surplus < len(chunk):
                    yield chunk[surplus:]
                surplus = max(surplus - len(chunk), 0)

    def _request(self, url: str, headers: dict[str, str]) -> requests.Response:
        try:
            return self._session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:  # ValueError: a bad redirect
            advice = f"Check the network and $HTTPS_PROXY, or name a mirror or a folder with {self._option}."
            if "WRONG_VERSION_NUMBER" in str(error):
                advice = (
                    "That port, or the proxy's, does not speak TLS. Check the port, and http:// or https://."
                )
            elif isinstance(error, requests.exceptions.SSLError):
                advice = "If a proxy or the mirror has its own authority, name it in $REQUESTS_CA_BUNDLE."
            verdict = RepositoryError(f"cannot reach {url}: {_root_cause(error)}\n{advice}")
            raise _SetbackError(verdict) from None

    def _check_status(self, response: requests.Response, url: str) -> None:
        answer = f"{url} answered {response.status_code} {response.reason}"
        if response.status_code == 403:  # also what S3, and mirrors built on it, say of an absent file
            raise AbsentError(f"{answer} (it is absent, or a password or a proxy is in the way)")
        if response.status_code in (404, 410):
            raise AbsentError(answer)
        if response.status_code == 401:
            raise RepositoryError(
                f"{answer}\nGive a valid user and password in {self._option} or in ~/.netrc."
            )
        if response.status_code == 407:
            raise RepositoryError(f"{answer}\nGive a valid user and password in $HTTPS_PROXY or $HTTP_PROXY.")
        if response.status_code == 416:
            raise TransferError(f"{answer}: it has changed during the download")
        if response.status_code not in (200, 206):
            verdict = ServerError(f"{answer}\nTry again later, or name another mirror with {self._option}.")
            if response.status_code not in _BUSY:
                raise verdict
            asked = re.fullmatch(r"[0-9]{1,9}", response.headers.get("Retry-After", "").strip())
            raise _SetbackError(verdict, _TRIES_WHEN_BUSY, int(asked[0]) if asked else 0)


def _chunks(response: requests.Response) -> Generator[bytes]:
    """A read that times out loses what it had, so reads are small. They are passed on in larger chunks."""
    held: list[bytes] = []
    try:
        # Some servers label a .gz file as gzip-encoded, but its checksum is that of the packed bytes.
        for piece in response.raw.stream(_SMALL_READ, decode_content=False):
            held.append(piece)
            if len(held) * _SMALL_READ >= READ_SIZE:
                yield b"".join(held)
                held.clear()
    except (OSError, urllib3.exceptions.HTTPError):
        yield b"".join(held)
        raise
    yield b"".join(held)


def _first_byte(response: requests.Response) -> int:
    stated = re.match(r"bytes (\d{1,20})-", response.headers.get("Content-Range", ""))
    return int(stated[1]) if stated and response.status_code == 206 else 0


def _root_cause(error: BaseException) -> str:
    """The few words at the bottom of the layers that requests and urllib3 wrap around a failure."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return without_credentials(getattr(error, "strerror", None) or str(error))

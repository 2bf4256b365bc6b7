"""A mirror that is reached over HTTP."""

from __future__ import annotations

from collections.abc import Generator
from urllib.parse import SplitResult, quote, unquote_to_bytes

import requests
import urllib3
from requests.adapters import HTTPAdapter

from rocmbundle.model.content import READ_SIZE
from rocmbundle.model.errors import AbsentError, RepositoryError, TransferError, without_credentials

_TIMEOUT_SECONDS = (15, 60)  # to connect, and between two reads
_RETRIES = urllib3.Retry(
    total=3,
    backoff_factor=0.25,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
    respect_retry_after_header=False,  # a server could have us sleep for hours
)


class HttpMirror:
    def __init__(self, url: SplitResult, option: str) -> None:
        # The credentials leave the URL here, so that no message or log of requests can show them.
        self._base = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._option = option
        self._session = requests.Session()
        self._session.headers["Accept-Encoding"] = "identity"
        if url.username is not None:
            self._session.auth = requests.auth.HTTPBasicAuth(
                unquote_to_bytes(url.username), unquote_to_bytes(url.password or "")
            )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=_RETRIES))

    def describe(self, path: str) -> str:
        return f"{self._base}/{quote(path)}"

    def read(self, path: str, *, fresh: bool = False) -> Generator[bytes]:
        url = self.describe(path)
        headers = {"Cache-Control": "no-cache"} if fresh else {}
        try:
            response = self._session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:  # ValueError: a bad redirect
            raise RepositoryError(
                f"cannot reach {url}: {_root_cause(error)}\n"
                f"Check the network and $HTTPS_PROXY, or name a mirror or a folder with {self._option}."
            ) from None
        with response:
            self._check_status(response, url)
            try:
                # Some servers label a .gz file as gzip-encoded, but its checksum is that of the packed bytes.
                yield from response.raw.stream(READ_SIZE, decode_content=False)
            except (OSError, urllib3.exceptions.HTTPError) as error:
                raise TransferError(f"the download of {url} broke off: {_root_cause(error)}") from None

    def close(self) -> None:
        self._session.close()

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
        if response.status_code != 200:
            raise RepositoryError(f"{answer}\nTry again later, or name another mirror with {self._option}.")


def _root_cause(error: BaseException) -> str:
    """The few words at the bottom of the layers that requests and urllib3 wrap around a failure."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return without_credentials(getattr(error, "strerror", None) or str(error))

"""The root of a server, reached over HTTP or read as a folder."""

from __future__ import annotations

import threading
from collections.abc import Generator
from pathlib import Path
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit

from rocmbundle.model.content import READ_SIZE
from rocmbundle.model.errors import AbsentError, RepositoryError
from rocmbundle.runtime.errors import UsageError


class Mirror(Protocol):
    def describe(self, path: str) -> str:
        """Where a file is, for messages: never with credentials."""

    def read(self, path: str, *, fresh: bool = False) -> Generator[bytes]:
        """Stream a file. `fresh` asks caches on the way not to answer."""

    def close(self) -> None: ...


class FolderMirror:
    def __init__(self, folder: Path, option: str) -> None:
        if not folder.is_dir():
            shown = str(folder).rpartition("@")[2]  # it may be a URL without its scheme
            raise UsageError(f"{option} {shown} is not a folder, and a URL starts with https:// or http://")
        self._folder = folder

    def describe(self, path: str) -> str:
        return str(self._folder / path)

    def read(self, path: str, *, fresh: bool = False) -> Generator[bytes]:
        try:
            with (self._folder / path).open("rb") as file:
                while chunk := file.read(READ_SIZE):
                    yield chunk
        except (FileNotFoundError, NotADirectoryError):
            raise AbsentError(f"{self.describe(path)} does not exist") from None
        except OSError as error:
            raise RepositoryError(
                f"cannot read {self.describe(path)}: {error.strerror}\n"
                "Check its permissions, or name another mirror."
            ) from None

    def close(self) -> None:
        pass


def open_mirror(location: str, option: str, stopped: threading.Event, *, offline: bool) -> Mirror | None:
    """None when it is offline and not a folder. `option` is the flag that sets it, for messages."""
    if "://" not in location:
        return FolderMirror(Path(location), option)
    url = _split_url(location, option)
    if url.scheme == "file":
        return FolderMirror(Path(unquote(url.path)), option)
    if offline:
        return None
    from rocmbundle.repo.http import HttpMirror  # requests is slow to import

    return HttpMirror(url, option, stopped)


def _split_url(location: str, option: str) -> SplitResult:
    try:
        url = urlsplit(location)
        is_web = url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.path
        if (is_web or url.scheme == "file") and not (url.query or url.fragment):
            return url
    except ValueError:
        pass
    # The value is not shown: in a URL that does not parse, there is no telling which part is the password.
    raise UsageError(
        f"{option} must be a folder or http(s)://[USER:PASSWORD@]HOST[:PORT][/PATH], with no query. "
        "Percent-encode any / ? # or @ in a password or path."
    )

"""Taking files from one server: small ones whole, large ones as checked streams."""

from __future__ import annotations

import logging
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from weakref import WeakSet

from rocmbundle.model.errors import OfflineError, RepositoryError, SignatureError
from rocmbundle.model.package import Package
from rocmbundle.model.progress import Progress, format_size
from rocmbundle.repo.index import LARGEST_INDEX, IndexFile
from rocmbundle.repo.mirror import Mirror
from rocmbundle.repo.streams import Ahead, FormatError, checked, drain, is_web_page

log = logging.getLogger(__name__)

LARGEST_DOCUMENT = 4 << 20
GO_ONLINE = "Run the same command once without --offline, or name a folder as the mirror."


class Transfers:
    """With no mirror, as under --offline, every download raises OfflineError."""

    def __init__(self, mirror: Mirror | None, progress: Progress, stopped: threading.Event) -> None:
        self._mirror = mirror
        self._progress = progress
        self._stopped = stopped
        self._streams: WeakSet[Ahead] = WeakSet()
        self._lock = threading.Lock()

    def stop(self) -> None:
        """Whoever waits for a silent server gets an error at once, and so lets go of the cache."""
        with self._lock:
            self._stopped.set()
            for stream in self._streams:
                stream.close()

    def describe(self, path: str) -> str:
        return self._mirror.describe(path) if self._mirror else path

    def read(self, path: str, *, fresh: bool = False) -> Generator[bytes]:
        if self._mirror is None:
            raise OfflineError(f"the cache lacks what is needed of {path}.\n{GO_ONLINE}")
        return self._mirror.read(path, fresh=fresh)

    def document(self, path: str, *, fresh: bool) -> bytes:
        """A small file whose checksum nothing states. Raises FormatError."""
        data = b""
        with closing(self.read(path, fresh=fresh)) as chunks:
            for chunk in chunks:
                data += chunk
                if len(data) > LARGEST_DOCUMENT:
                    raise FormatError(f"it is larger than {LARGEST_DOCUMENT >> 20} MiB")
        if is_web_page(data):
            raise FormatError("it is an HTML page, so a proxy or a log-in page may be in the way")
        return data

    @contextmanager
    def stream(self, file: Package | IndexFile, title: str, label: str, *, fresh: bool) -> Iterator[Ahead]:
        """Chunks, whose end is reached only if their checksum is right. A thread receives and hashes them.

        `title` goes into the log, and the shorter `label` onto the progress bar.
        """
        with self._lock:
            if self._stopped.is_set():
                raise CancelledError
            self._streams.add(chunks := Ahead(self._checked(file, title, label, fresh)))
        with closing(chunks):
            try:
                yield chunks
            except (FormatError, SignatureError):
                drain(chunks)  # if the checksum is wrong too, that is the cause to report
                raise

    def _checked(self, file: Package | IndexFile, title: str, label: str, fresh: bool) -> Generator[bytes]:
        received = 0
        with (
            closing(self.read(file.path, fresh=fresh)) as chunks,
            self._progress(label, file.size or 0) as advance,
        ):
            log.info("Downloading %s%s", title, "" if file.size is None else f" ({format_size(file.size)})")
            for chunk in checked(chunks, file.size, file.checksum, self.describe(file.path)):
                received += len(chunk)
                if file.size is None and received > LARGEST_INDEX:
                    raise FormatError(f"it is larger than {LARGEST_INDEX >> 30} GiB")
                yield chunk
                advance(len(chunk))

    @contextmanager
    def blaming(self, path: str, expected: str) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            raise RepositoryError(
                f"{self.describe(path)} is not {expected}: {error}.\n"
                "Check the mirror's address and any proxy on the way, or use another mirror."
            ) from None

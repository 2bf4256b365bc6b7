"""Reading the indexes of one server and downloading its packages, several at a time."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, as_completed
from contextlib import closing, contextmanager

from rocmbundle.model.errors import AbsentError, RepositoryError, TransferError
from rocmbundle.model.package import Package
from rocmbundle.model.progress import Progress, format_size
from rocmbundle.repo.cache import Cache, Unpacked
from rocmbundle.repo.mirror import Mirror
from rocmbundle.repo.streams import FormatError, checked, decompressed
from rocmbundle.repo.workers import Workers
from rocmbundle.repo.yum import LARGEST_INDEX, Index, IndexFile, parse_repomd

log = logging.getLogger(__name__)

_PARALLEL_DOWNLOADS = 4


class NoIndexError(RepositoryError):
    """None of the folders that could hold a repository does."""


class Client:
    """The yum repositories of one server. Their indexes are read in the background from the start.

    Each entry of `folders` is one repository, as the folders where it may be: the first with an index wins.
    """

    def __init__(
        self, name: str, mirror: Mirror, folders: Sequence[Sequence[str]], cache: Cache, progress: Progress
    ) -> None:
        self._name = name
        self._mirror = mirror
        self._folders = folders
        self._cache = cache
        self._progress = progress
        self._workers = Workers(_PARALLEL_DOWNLOADS)
        self._indexes = self._start_indexes(fresh=False)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.stop()
        self._mirror.close()

    def describe(self, path: str) -> str:
        return self._mirror.describe(path)

    def unpack(
        self, choose: Callable[[list[Index]], Iterable[Package]], keep: Sequence[str]
    ) -> list[Unpacked]:
        """Unpack the packages that `choose` picks from the indexes, from the cache where it has them."""
        try:
            return self._unpack_all(choose, keep, fresh=False)
        except TransferError as error:
            # AMD re-publishes files under the same name, and its caches can lag behind.
            log.warning("%s\nReading the index again.", error)
        self._indexes = self._start_indexes(fresh=True)
        try:
            return self._unpack_all(choose, keep, fresh=True)
        except TransferError as error:
            raise TransferError(
                f"{error}\nThe same happened with a fresh index. Try again later, or use another mirror."
            ) from None

    def _unpack_all(
        self, choose: Callable[[list[Index]], Iterable[Package]], keep: Sequence[str], *, fresh: bool
    ) -> list[Unpacked]:
        indexes = [future.result() for future in self._indexes]
        with self._blaming(indexes[0].folder if len(indexes) == 1 else "", "a usable repository"):
            packages = sorted(set(choose(indexes)), key=lambda package: (-package.size, package))
        futures = [self._workers.submit(self._unpack_one, package, keep, fresh) for package in packages]
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]

    def _unpack_one(self, package: Package, keep: Sequence[str], fresh: bool) -> Unpacked:
        def download() -> Iterator[bytes]:
            return self._download(package, posixpath.basename(package.path), package.name, fresh)

        with self._blaming(package.path, "a usable package"):
            return self._cache.unpack(package, keep, download)

    def _start_indexes(self, *, fresh: bool) -> list[Future[Index]]:
        return [self._workers.submit(self._first_index, folders, fresh) for folders in self._folders]

    def _first_index(self, folders: Sequence[str], fresh: bool) -> Index:
        misses = []
        for folder in folders:
            path = f"{folder}/repodata/repomd.xml"
            try:
                with (
                    self._blaming(path, "a yum index"),
                    closing(self._mirror.read(path, fresh=fresh)) as chunks,
                ):
                    file = parse_repomd(decompressed(chunks), folder)
                break
            except AbsentError as error:
                misses.append(f"  {error}")
        else:
            raise NoIndexError("\n".join(misses))

        def download() -> Iterator[bytes]:
            return self._download(file, f"the index of {folder}", f"index of {folder}", fresh)

        with self._blaming(file.path, "a yum index"), self._cache.index(folder, file, download) as packed:
            return Index(decompressed(packed), self._name, folder)

    def _download(self, file: Package | IndexFile, title: str, label: str, fresh: bool) -> Iterator[bytes]:
        """`title` goes into the log, and the shorter `label` onto the progress bar."""
        log.info("Downloading %s%s", title, "" if file.size is None else f" ({format_size(file.size)})")
        received = 0
        with (
            self._progress(label, file.size or 0) as advance,
            closing(self._mirror.read(file.path, fresh=fresh)) as chunks,
        ):
            for chunk in checked(chunks, file.size, file.checksum, self.describe(file.path)):
                received += len(chunk)
                if self._workers.stopped.is_set():
                    raise CancelledError
                if file.size is None and received > LARGEST_INDEX:
                    raise FormatError(f"it is larger than {LARGEST_INDEX >> 30} GiB")
                yield chunk
                advance(len(chunk))

    @contextmanager
    def _blaming(self, path: str, expected: str) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            raise RepositoryError(
                f"{self.describe(path)} is not {expected}: {error}.\n"
                "Check the mirror's address and any proxy on the way, or use another mirror."
            ) from None

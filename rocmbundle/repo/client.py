"""Taking packages from one server, several at a time."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from rocmbundle.model.errors import LockError, OfflineError, RepositoryError, TransferError
from rocmbundle.model.lock import FILE_NAME, RELOCK
from rocmbundle.model.package import Package
from rocmbundle.model.progress import Progress
from rocmbundle.model.sources import Repository, Server
from rocmbundle.repo.cache import Cache
from rocmbundle.repo.discovery import Discovery
from rocmbundle.repo.index import Index, PinnedIndex
from rocmbundle.repo.mirror import open_mirror
from rocmbundle.repo.opening import is_rpm, open_package
from rocmbundle.repo.pgp import Key
from rocmbundle.repo.store import Unpacked, unpack
from rocmbundle.repo.transfer import GO_ONLINE, Transfers
from rocmbundle.repo.trust import Trust
from rocmbundle.repo.workers import Workers
from rocmbundle.runtime.errors import RocmBundleError

log = logging.getLogger(__name__)

_PARALLEL_DOWNLOADS = 4

Choose = Callable[[list[Index]], Iterable[Package]]


@dataclass(frozen=True)
class Access:
    """How a run may use the servers."""

    cache: Cache
    progress: Progress
    own_keys: Sequence[Key] | None  # None when signatures are not checked
    offline: bool
    locked: Sequence[Package] | None  # stands in for every index


class Client:
    """Some repositories of one server. The cache remembers its packages under the first of `scopes`."""

    def __init__(
        self,
        server: Server,
        mirror: str | None,
        repositories: Sequence[Repository],
        scopes: Sequence[str],
        access: Access,
    ) -> None:
        self.locked = [package for package in access.locked or () if package.repository == server.name]
        self._repositories = repositories
        self._scopes = scopes
        self._access = access
        self._workers = Workers(_PARALLEL_DOWNLOADS)
        stopped = threading.Event()
        self._mirror = open_mirror(mirror or server.url, server.option, stopped, offline=access.offline)
        self.transfers = Transfers(self._mirror, access.progress, stopped)
        self.trust = None if access.own_keys is None else Trust(server, access.own_keys, self.transfers)
        self._discovery = Discovery(server.name, self.transfers, access.cache, self.trust)
        self._reading: list[Future[Index]] = []

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.transfers.stop()
        self._workers.stop()
        if self._mirror:
            self._mirror.close()

    @property
    def is_online(self) -> bool:
        return self._mirror is not None

    def start(self, *, fresh: bool = False) -> None:
        """Begin to read the indexes in the background, unless they are not needed."""
        if self.is_online and self._access.locked is None and (fresh or not self._reading):
            read = partial(self._discovery.index, fresh=fresh)
            self._reading = [self._workers.submit(read, repository) for repository in self._repositories]

    def choose(self, choose: Choose) -> list[Package]:
        """What `choose` picks from the indexes, the largest first."""
        indexes = self._indexes()
        with self.transfers.blaming(indexes[0].folder if len(indexes) == 1 else "", "a usable repository"):
            return sorted(set(choose(indexes)), key=lambda package: (-package.size, package))

    def unpack(self, choose: Choose, keep: Sequence[str]) -> list[Unpacked]:
        """Unpack the packages that `choose` picks from the indexes, from the cache where it has them."""
        if self._access.locked is not None:
            return self._each(self.choose(choose), partial(self._unpack_locked, keep=keep))
        try:
            return self._each(self.choose(choose), partial(self._unpack, keep=keep, fresh=False))
        except TransferError as error:
            # AMD re-publishes files under the same name, and its caches can lag behind.
            log.warning("%s\nReading the index again.", error)
        self.start(fresh=True)
        try:
            return self._each(self.choose(choose), partial(self._unpack, keep=keep, fresh=True))
        except TransferError as error:
            raise TransferError(
                f"{error}\nThe same happened with a fresh index. Try again later, or use another mirror."
            ) from None

    def remember(self, packages: Iterable[Package]) -> None:
        """Let --offline find these."""
        self._access.cache.add_pins(self._scopes[0], packages)

    def lack(self, what: str) -> RocmBundleError | None:
        """The error for something that the lock or the cache lacks. None when a real index was asked."""
        if self._access.locked is not None:
            return LockError(f"{FILE_NAME} lacks {what}. {RELOCK}")
        return None if self.is_online else OfflineError(f"the cache lacks {what}. {GO_ONLINE}")

    def changes(self, packages: Sequence[Package]) -> list[str]:
        """What has become of those that the server no longer lists as they are."""
        repositories = (_where_locked(repository, packages) for repository in self._repositories)
        indexes = [self._discovery.index(repository, fresh=True) for repository in repositories]
        changes = []
        for package in packages:
            with self.transfers.blaming("", "a usable repository"):
                listed = [each for index in indexes for each in index.versions(package.name)]
            if package in listed:
                continue
            if same := next((each for each in listed if each.path == package.path), None):
                changes.append(
                    f"{package.path} has been re-published with other bytes:\n"
                    f"  the lock has  {package.checksum}\n  the index has {same.checksum}"
                )
            else:
                successor = f", but {listed[0].path} is" if listed else ""
                changes.append(f"{package.path} is no longer in the index{successor}")
        return changes

    def _indexes(self) -> list[Index]:
        if self._access.locked is not None:
            return [PinnedIndex(self.locked)]
        if not self.is_online:
            return [PinnedIndex(each for scope in self._scopes for each in self._access.cache.pins(scope))]
        self.start()
        return [future.result() for future in self._reading]

    def _each(self, packages: list[Package], work: Callable[[Package], Unpacked]) -> list[Unpacked]:
        """The largest package decides how long it all takes, so it must never wait for a processor."""
        futures = [self._workers.submit(work, each, is_urgent=each is packages[0]) for each in packages]
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]

    def _unpack_locked(self, package: Package, keep: Sequence[str]) -> Unpacked:
        with suppress(TransferError):
            return self._unpack(package, keep, fresh=False)
        try:
            return self._unpack(package, keep, fresh=True)
        except TransferError as error:
            with suppress(RepositoryError):
                if changes := self.changes([package]):
                    raise LockError(f"{changes[0]}\n{RELOCK}") from None
            raise TransferError(
                f"{error}\nTry again later, or use another mirror. If the file has been re-published, "
                "its index does not say so yet: once it does, run `rocmbundle lock`."
            ) from None

    def _unpack(self, package: Package, keep: Sequence[str], fresh: bool) -> Unpacked:
        """An RPM has a signature of its own. For a deb, that of the index which gave its checksum counts."""
        name = package.path.rpartition("/")[2]
        if self.trust is None:
            package = replace(package, signed_by=None)
        elif not is_rpm(package):
            self.trust.check_signer(package.signed_by, f"the checksum of {name}")
        opener = partial(open_package, package, self.transfers, self.trust, fresh=fresh)
        with self.transfers.blaming(package.path, "a usable package"):
            signed = self.trust is not None and is_rpm(package)
            unpacked = unpack(self._access.cache, package, keep, opener, signed=signed)
        if self.trust:
            self.trust.check_signer(unpacked.package.signed_by, name)
        return unpacked


def _where_locked(repository: Repository, packages: Sequence[Package]) -> Repository:
    """A server may have both el8/ and rhel8/. The one that the packages came from is asked first."""
    folders = sorted(
        repository.folders,
        key=lambda folder: not any(each.path.startswith(f"{folder}/") for each in packages),
    )
    return replace(repository, folders=tuple(folders))

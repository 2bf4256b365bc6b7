"""Finding a repository on a server, and reading its index."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from rocmbundle.model.errors import AbsentError, RepositoryError, ServerError, SignatureError, TransferError
from rocmbundle.model.sources import Repository
from rocmbundle.repo.apt import AptIndex, parse_release, summarize_packages
from rocmbundle.repo.cache import Cache
from rocmbundle.repo.decompression import decompressed
from rocmbundle.repo.index import Index, IndexFile
from rocmbundle.repo.pgp import Signed
from rocmbundle.repo.streams import FormatError
from rocmbundle.repo.summary import Summary
from rocmbundle.repo.transfer import Transfers
from rocmbundle.repo.trust import Trust
from rocmbundle.repo.yum import YumIndex, parse_repomd, summarize_primary


@dataclass(frozen=True)
class _Listing:
    """A repository's list of packages in each of its forms, and how to read it."""

    files: list[IndexFile]
    summarize: Callable[[Iterator[bytes]], Summary]
    as_index: Callable[[Summary], Index]


class NoIndexError(RepositoryError):
    """None of the folders that could hold a repository does."""


@dataclass(frozen=True)
class Discovery:
    server_name: str
    transfers: Transfers
    cache: Cache
    trust: Trust | None

    def index(self, repository: Repository, *, fresh: bool) -> Index:
        """`fresh` asks past the caches on the way, which are known to answer 404 for a file that exists."""
        misses: dict[str, str] = {}
        for is_fresh in sorted({fresh, True}):
            failures: list[RepositoryError] = []
            for folder in repository.folders:
                try:
                    if index := self._index_in(folder, repository.suite, is_fresh, misses):
                        return index
                except RepositoryError as error:
                    if not (failures or isinstance(error, (ServerError, TransferError))):
                        raise
                    failures.append(error)  # the next folder may be in order
            if failures:
                raise failures[0]
        raise NoIndexError("\n".join(f"  {miss}" for miss in misses.values()))

    def _index_in(self, folder: str, suite: str | None, fresh: bool, misses: dict[str, str]) -> Index | None:
        probes = {f"{folder}/repodata/repomd.xml": partial(self._repomd, folder)}
        if suite is not None:
            suite = f"{folder}/dists/{suite}"
            probes = {
                f"{suite}/InRelease": partial(self._in_release, folder, suite),
                f"{suite}/Release": partial(self._release, folder, suite, fresh),
            }
        stale: TransferError | None = None
        for path, probe in probes.items():
            try:
                listing = probe(self.transfers.document(path, fresh=fresh))
            except AbsentError as error:
                misses[path] = str(error)
            except FormatError as error:
                misses[path] = f"{self.transfers.describe(path)} is not an index: {error}"
            except SignatureError as error:
                raise stale or error from None
            else:
                try:
                    return self._read_any(path, listing, fresh)
                except TransferError as error:
                    stale = stale or error  # AMD's InRelease has lagged behind its Release for days
        if stale:
            raise stale
        return None

    def _repomd(self, folder: str, text: bytes) -> _Listing:
        """It need not be signed, since each RPM is."""
        as_index = partial(YumIndex, repository=self.server_name, folder=folder)
        return _Listing([parse_repomd(text, folder)], summarize_primary, as_index)

    def _in_release(self, folder: str, suite: str, text: bytes) -> _Listing:
        return self._suite(folder, suite, "InRelease", Signed.inline(text))

    def _release(self, folder: str, suite: str, fresh: bool, text: bytes) -> _Listing:
        try:
            signatures = [self.transfers.document(f"{suite}/Release.gpg", fresh=fresh)] if self.trust else []
        except AbsentError:
            if not fresh:
                raise  # InRelease gets its second chance before this counts as unsigned
            signatures = []
        return self._suite(folder, suite, "Release", Signed.detached(text, signatures))

    def _suite(self, folder: str, suite: str, name: str, release: Signed) -> _Listing:
        files = parse_release(release.content, suite)
        where = self.transfers.describe(f"{suite}/{name}")
        signer = self.trust.signer_of(release, where) if self.trust else None
        as_index = partial(AptIndex, repository=self.server_name, folder=folder, signed_by=signer)
        return _Listing(files, summarize_packages, as_index)

    def _read_any(self, origin: str, listing: _Listing, fresh: bool) -> Index:
        """One form may be stale while another is not, so each gets its turn."""
        title = f"index of {origin.removesuffix('/repodata/repomd.xml').removesuffix('/InRelease')}"

        def download(file: IndexFile) -> Summary:
            with (
                self.transfers.stream(file, f"the {title}", title, fresh=fresh) as chunks,
                closing(decompressed(chunks)) as text,  # or an error would keep its window taken
            ):
                return listing.summarize(text)

        errors = []
        for file in listing.files:
            try:
                with self.transfers.blaming(file.path, "an index"):
                    return listing.as_index(
                        self.cache.summary(origin, file.checksum, partial(download, file))
                    )
            except TransferError as error:
                errors.append(error)
        raise errors[0]

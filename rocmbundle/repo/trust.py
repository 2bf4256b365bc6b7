"""Which keys may vouch for a server's files."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

from rocmbundle.model.errors import BadSignatureError, RepositoryError, SignatureError
from rocmbundle.model.sources import Server
from rocmbundle.repo.pgp import Key, Signed, parse_keys
from rocmbundle.repo.streams import FormatError
from rocmbundle.repo.transfer import LARGEST_DOCUMENT, Transfers
from rocmbundle.runtime.errors import UsageError

_UNTRUSTED = "is signed by a key that is unknown or revoked"
_ADD_KEY = "If you know that key to be right, pass its file with --key."
_UNCHECKED = "If you trust its source all the same, pass --no-signatures."


def read_key_files(paths: Iterable[str]) -> list[Key]:
    keys = []
    for path in paths:
        try:
            with open(path, "rb") as file:
                keys += parse_keys(file.read(LARGEST_DOCUMENT))
        except (OSError, FormatError) as error:
            raise UsageError(
                f"--key {path}: {getattr(error, 'strerror', error)}\n"
                "Name the file of a public key, here or in $ROCMBUNDLE_KEY."
            ) from None
    return keys


class Trust:
    """The keys that the manifests pin for a server, and those of the user."""

    def __init__(self, server: Server, own_keys: Sequence[Key], transfers: Transfers) -> None:
        self._server = server
        # A mirror may serve a copy of the key from before its revocation.
        self._revoked = {fingerprint for key in own_keys for fingerprint in key.revoked}
        self._own_keys = [key.without(self._revoked) for key in own_keys]
        self._transfers = transfers
        self._published: list[Key] = []
        self._lock = threading.Lock()

    def signer_of(self, signed: Signed, where: str) -> str:
        """The fingerprint of a trusted key that signed it. Raises SignatureError."""
        if not signed.signatures:
            raise SignatureError(f"{where} is not signed.\n{_UNCHECKED}")
        keys, trouble = list(self._own_keys), ""
        if not any(map(signed.claims, keys)):
            try:
                keys = self.published_keys()
            except RepositoryError as error:
                trouble = f"The server's own key is not at hand: {error}\n"
        for key in keys:
            if signed.is_signed_by(key):
                return key.fingerprint
        if any(map(signed.claims, keys)):
            raise BadSignatureError(
                f"{where} does not match its signature: it was changed after signing.\n"
                "Try again later, or use another mirror."
            )
        raise SignatureError(f"{where} {_UNTRUSTED}: {', '.join(signed.issuers)}\n{trouble}{_ADD_KEY}")

    def check_signer(self, fingerprint: str | None, what: str) -> None:
        """For a signature that was checked earlier, and of which the cache or the lock names the key."""
        if fingerprint is None:
            remedy = f"If a lock names it, run `rocmbundle lock`. {_UNCHECKED}"
            raise SignatureError(f"{what} was taken with --no-signatures.\n{remedy}")
        own = {key.fingerprint for key in self._own_keys}
        if fingerprint not in (own | self._server.fingerprints) - self._revoked:
            raise SignatureError(f"{what} {_UNTRUSTED}: {fingerprint}\n{_ADD_KEY}")

    def published_keys(self) -> list[Key]:
        """The pinned keys, from the server's key file. Raises RepositoryError."""
        with self._lock:
            if not self._published:
                with suppress(RepositoryError):
                    self._published = self._download_keys(fresh=False)
            self._published = self._published or self._download_keys(fresh=True)
            return self._published

    def _download_keys(self, *, fresh: bool) -> list[Key]:
        path, pinned = self._server.key, self._server.fingerprints
        try:
            keys = parse_keys(self._transfers.document(path, fresh=fresh))
            if not any(key.fingerprint in pinned for key in keys):
                raise FormatError(f"it does not hold {' or '.join(sorted(pinned))}")
        except FormatError as error:
            raise RepositoryError(f"{self._transfers.describe(path)} is not that key: {error}.") from None
        return [key.without(self._revoked) for key in keys if key.fingerprint in pinned]

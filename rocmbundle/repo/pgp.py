"""OpenPGP keys and signatures.

Dates play no part. AMD re-signed its key after its packages and has let it lapse more than once, AlmaLinux
still ships packages of an expired key, and whoever stole a key could give a signature any date.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from openpgp.composed import CleartextSignedMessage, DetachedSignature, SignedPublicKey, SignedPublicSubKey
from openpgp.errors import Error
from openpgp.packet import PublicKey, Signature

from rocmbundle.repo.streams import FormatError, is_web_page

_KEY_BLOCK = re.compile(
    r"-----BEGIN PGP PUBLIC KEY BLOCK-----.*?-----END PGP PUBLIC KEY BLOCK-----", re.DOTALL
)


@dataclass(frozen=True)
class Key:
    fingerprint: str
    signers: tuple[PublicKey, ...]  # itself, and the subkeys that it lets sign; none when it is revoked
    revoked: frozenset[str]  # its own fingerprint, or those of subkeys

    def without(self, revoked: Collection[str]) -> Key:
        kept = tuple(each for each in self.signers if each.fingerprint.upper() not in revoked)
        return replace(self, signers=() if self.fingerprint in revoked else kept)


@dataclass(frozen=True)
class Signed:
    """Some bytes and what claims to be their signatures. Each constructor raises FormatError."""

    content: bytes
    signatures: tuple[Signature, ...]

    @classmethod
    def detached(cls, content: bytes, blobs: Iterable[bytes]) -> Signed:
        def parse(blob: bytes) -> list[DetachedSignature]:
            if b"-----BEGIN PGP" in blob:
                return DetachedSignature.from_armor_many(_text(blob))[0]
            return DetachedSignature.from_bytes_many(blob)

        try:
            return cls(content, tuple(each.signature for blob in blobs for each in parse(blob)))
        except Error:
            raise FormatError("its signature is damaged") from None

    @classmethod
    def inline(cls, document: bytes) -> Signed:
        """Only the signed part of the document becomes the content."""
        try:
            message, _ = CleartextSignedMessage.from_armor(document.decode("utf-8-sig").strip() + "\n")
        except (Error, UnicodeError):
            raise FormatError("it is not a signed message in UTF-8") from None
        return cls(message.signed_text().encode(), tuple(message.signatures()))

    @property
    def issuers(self) -> list[str]:
        """The fingerprint or ID of each key that is said to have signed."""
        named = (each.issuer_fingerprint() or each.issuer_key_id() for each in self.signatures)
        return [name.upper() for names in named for name in names]

    def claims(self, key: Key) -> bool:
        ours = {name.upper() for signer in key.signers for name in (signer.fingerprint, signer.key_id)}
        return not ours.isdisjoint(self.issuers)

    def is_signed_by(self, key: Key) -> bool:
        # SHA-1 passes, since AMD's older packages have nothing else.
        return any(
            _passes(signature.verify, signer, self.content)
            for signature in self.signatures
            if signature.typ() in ("binary", "text") and signature.hash_alg() != "md5"
            for signer in key.signers
        )


def parse_keys(data: bytes) -> list[Key]:
    """All public keys of a binary file, or of each armored block of a text. Raises FormatError."""
    try:
        if blocks := _KEY_BLOCK.findall(_text(data)):
            lines = ("\n".join(map(str.strip, block.splitlines())) for block in blocks)
            found = [key for block in lines for key in SignedPublicKey.from_armor_many(block)[0]]
        else:
            found = SignedPublicKey.from_bytes_many(data)
        keys = [_key(key) for key in found]
    except Error:
        keys = []
    if not keys:
        raise FormatError("it is an HTML page" if is_web_page(data) else "it holds no OpenPGP public key")
    return keys


def _key(key: SignedPublicKey) -> Key:
    primary = key.primary_key
    signers, revoked = [primary], set()
    if any(_passes(each.verify_key, primary) for each in key.details.revocation_signatures):
        revoked.add(primary.fingerprint.upper())
    for subkey in key.public_subkeys:
        # The fingerprint that we pin covers no subkey: anyone could append one to the file.
        own = [each for each in subkey.signatures if _passes(each.verify_subkey_binding, primary, subkey.key)]
        if any(each.typ() == "subkey-revocation" for each in own):
            revoked.add(subkey.key.fingerprint.upper())
        if any(each.key_flags().sign for each in own):
            signers.append(_as_primary(subkey))
    return Key(primary.fingerprint.upper(), tuple(signers), frozenset(revoked)).without(revoked)


def _as_primary(subkey: SignedPublicSubKey) -> PublicKey:
    """Signature.verify takes only a primary key, whose packet differs in nothing but its tag."""
    packet = subkey.key.to_bytes()
    is_new_format = packet[0] & 0x40
    tag = 0xC6 if is_new_format else 0x98 | packet[0] & 3
    return SignedPublicKey.from_bytes(bytes([tag]) + packet[1:]).primary_key


def _passes(verify: Callable[..., object], *arguments: object) -> bool:
    try:
        verify(*arguments)
    except Error:
        return False
    return True


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")

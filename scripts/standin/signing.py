"""The throwaway key that signs the stand-ins. rocmbundle trusts it only when given it with --key."""

from functools import cache
from pathlib import Path

from openpgp.composed import CleartextSignedMessage, KeyType, SecretKeyParamsBuilder, SignedSecretKey
from rpm_rs import Signer

from standin.store import stored


def public_key() -> Path:
    return _folder() / "public.asc"


@cache
def sign_header(header: bytes) -> bytes:
    """A detached signature. It holds the time, so it is kept: a package built twice is then the same."""
    return _signer().sign(header)


def clearsign(text: str) -> bytes:
    key, _ = SignedSecretKey.from_armor((_folder() / "secret.asc").read_text())
    return CleartextSignedMessage.sign(text, key).to_armored().encode()


@cache
def _signer() -> Signer:
    return Signer((_folder() / "secret.asc").read_bytes())


@cache
def _folder() -> Path:
    return stored("key", _generate)


def _generate(folder: Path) -> None:
    builder = SecretKeyParamsBuilder().version(4).key_type(KeyType.rsa(2048)).can_certify(True).can_sign(True)
    key = builder.primary_user_id("A stand-in").build().generate()
    (folder / "secret.asc").write_text(key.to_armored())
    (folder / "public.asc").write_text(key.to_public_key().to_armored())

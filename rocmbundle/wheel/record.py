"""The RECORD file of a wheel."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
from collections.abc import Mapping

from rocmbundle.model.content import Digest

# The wheel specification rules out md5 and sha1, and the shake algorithms have no fixed length.
ALGORITHMS = frozenset(
    name for name in hashlib.algorithms_guaranteed if not name.startswith(("md5", "sha1", "shake"))
)


def parse_record(text: str) -> dict[str, str]:
    """Each path's hash as algorithm=digest, or "" where there is none. Raises csv.Error."""
    rows = csv.reader(io.StringIO(text, newline=""))
    return {row[0]: "".join(row[1:2]).strip().rstrip("=") for row in rows if "".join(row).strip()}


def format_hash(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def format_record(digests: Mapping[str, Digest], own_path: str) -> bytes:
    text = io.StringIO()
    rows = [(path, format_hash("sha256", digest.sha256), digest.size) for path, digest in digests.items()]
    csv.writer(text).writerows([*rows, (own_path, "", "")])
    return text.getvalue().encode()

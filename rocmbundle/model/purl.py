"""Package URLs, as https://github.com/package-url/purl-spec defines them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

_PATTERN = re.compile(r"pkg:([a-z]+)/(?:([^/@?]+)/)?([^/@?]+)(?:@([^?]+))?(?:\?(.+))?")


@dataclass(frozen=True)
class Purl:
    kind: str
    namespace: str | None
    name: str
    version: str | None = None
    qualifiers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, text: str) -> Purl:
        """Raises ValueError."""
        match = _PATTERN.fullmatch(text)
        # The name becomes that of a folder.
        if match is None or not re.fullmatch(r"(?!\.\.?$)[^/\0]+", unquote(match[3])):
            raise ValueError(f"{text!r:.80} is not a package URL")
        kind, namespace, name, version, query = match.groups()
        pairs = (pair.partition("=") for pair in query.split("&")) if query else ()
        qualifiers = tuple((key, unquote(value)) for key, _, value in pairs)
        return cls(
            kind, namespace and unquote(namespace), unquote(name), version and unquote(version), qualifiers
        )

    def __str__(self) -> str:
        path = "/".join(_escape(part) for part in (self.namespace, self.name) if part)
        version = f"@{_escape(self.version)}" if self.version else ""
        query = "&".join(f"{key}={_escape(value)}" for key, value in self.qualifiers)
        return f"pkg:{self.kind}/{path}{version}{'?' if query else ''}{query}"


def _escape(text: str) -> str:
    return quote(text, safe=":", errors="replace")

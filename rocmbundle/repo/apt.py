"""Parsing an apt repository's Release and Packages files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from rpm_rs import Evr

from rocmbundle.model.package import Package
from rocmbundle.repo.index import IndexFile, Room, parse_checksum, parse_location, parse_size, split_records
from rocmbundle.repo.streams import FormatError

_LIST = "main/binary-amd64/Packages"
_SUFFIXES = (".gz", ".xz", ".zst", ".bz2", "")
_ALGORITHMS = ("sha256", "sha512")
_ARCHITECTURES = ("amd64", "all")
_BLANK_LINE = re.compile(rb"\n[ \t]+\n")
_NAME = re.compile(rb"^(?:\xef\xbb\xbf)?Package:[ \t]*(\S+)", re.MULTILINE | re.IGNORECASE)


def parse_release(text: bytes, folder: str) -> list[IndexFile]:
    """Each form of the package list that the suite in this folder names, the best first."""
    fields = _parse_fields(text)
    algorithm = next((name for name in _ALGORITHMS if name in fields), "")
    rows = (line.split() for line in fields.get(algorithm, "").splitlines())
    listed = {row[2].removeprefix("./"): row for row in rows if len(row) == 3}
    files = [
        IndexFile(f"{folder}/{_LIST}{suffix}", parse_size(row[1]), parse_checksum(algorithm, row[0]))
        for suffix in _SUFFIXES
        if (row := listed.get(_LIST + suffix))
    ]
    if not files:
        raise FormatError(f"it has no SHA256 for {_LIST}")
    return files


class AptIndex:
    """The stanzas of one Packages file. Only one that is asked for is parsed."""

    def __init__(self, chunks: Iterable[bytes], repository: str, folder: str, signed_by: str | None) -> None:
        self.folder = folder
        self._repository = repository
        self._signed_by = signed_by
        self._by_name: defaultdict[bytes, list[bytes]] = defaultdict(list)
        room = Room()
        for record in split_records((chunk.replace(b"\r", b"") for chunk in chunks), b"\n\n"):
            for stanza in _BLANK_LINE.split(record):
                if name := _NAME.search(stanza):
                    self._by_name[name[1]].append(room.use(stanza))
                elif stanza.strip():
                    raise FormatError("a package has no name")

    def versions(self, name: str) -> list[Package]:
        stanzas = map(_parse_fields, self._by_name.get(name.encode(), []))
        packages = [self._package(each) for each in stanzas if each.get("architecture") in _ARCHITECTURES]
        # rpm orders AMD's versions, which have only digits, dots and a tilde, as dpkg does.
        return sorted(packages, key=lambda package: Evr.parse(package.version), reverse=True)

    def providers(self, soname: str) -> list[Package]:
        return []  # apt's indexes do not say

    def _package(self, fields: dict[str, str]) -> Package:
        algorithm = next((name for name in _ALGORITHMS if name in fields), _ALGORITHMS[0])
        try:
            return Package(
                repository=self._repository,
                name=fields["package"],
                version=fields["version"],
                path=parse_location(fields["filename"], self.folder),
                size=parse_size(fields["size"]),
                checksum=parse_checksum(algorithm, fields[algorithm]),
                signed_by=self._signed_by,
            )
        except KeyError as error:
            raise FormatError(f"a package lacks the field {error}") from None


def _parse_fields(stanza: bytes) -> dict[str, str]:
    """By their names in lower case. A line that starts with a blank continues the field before it."""
    fields = re.split(r"\n(?![ \t])", stanza.decode("utf-8-sig", errors="replace"))
    return {name.lower(): value.strip() for name, _, value in (field.partition(":") for field in fields)}

"""Parsing an apt repository's Release and Packages files."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator

from rpm_rs import Evr

from rocmbundle.model.package import Package
from rocmbundle.repo.index import IndexFile, parse_checksum, parse_location, parse_size, split_records
from rocmbundle.repo.streams import FormatError
from rocmbundle.repo.summary import Row, Summary

_LIST = "main/binary-amd64/Packages"
_SUFFIXES = (".gz", ".xz", ".zst", ".bz2", "")
_ALGORITHMS = ("sha256", "sha512")
_ARCHITECTURES = ("amd64", "all")
_BLANK_LINE = re.compile(rb"\n[ \t]+\n(?![ \t])")  # unless a description goes on after it
_NAME = re.compile(rb"(?im)^Package:[ \t]*(\S+)")
_NEEDED_FIELD = re.compile(rb"(?im)^(?:Package|Version|Architecture|Filename|Size|SHA256|SHA512):.*")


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


def summarize_packages(chunks: Iterable[bytes]) -> Summary:
    return Summary(_rows(chunks))


class AptIndex:
    def __init__(self, summary: Summary, repository: str, folder: str, signed_by: str | None) -> None:
        self.folder = folder
        self._summary = summary
        self._repository = repository
        self._signed_by = signed_by

    def versions(self, name: str) -> list[Package]:
        stanzas = map(_parse_fields, self._summary.named(name))
        packages = [self._package(each) for each in stanzas if each.get("architecture") in _ARCHITECTURES]
        # rpm orders AMD's versions, which have only digits, dots and a tilde, as dpkg does.
        return sorted(packages, key=lambda package: Evr.parse(package.version), reverse=True)

    def names(self, glob: str) -> list[str]:
        return self._summary.names(glob)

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


def _rows(chunks: Iterable[bytes]) -> Iterator[Row]:
    for record in split_records((chunk.replace(b"\r", b"") for chunk in chunks), b"\n\n"):
        for stanza in _BLANK_LINE.split(record.removeprefix(codecs.BOM_UTF8)):
            if name := _NAME.search(stanza):
                yield name[1], b"", b"\n".join(_NEEDED_FIELD.findall(stanza))
            elif stanza.strip():
                raise FormatError("a package has no name")


def _parse_fields(stanza: bytes) -> dict[str, str]:
    """By their names in lower case. A line that starts with a blank continues the field before it."""
    fields = re.split(r"\n(?![ \t])", stanza.decode("utf-8-sig", errors="replace"))
    return {name.lower(): value.strip() for name, _, value in (field.partition(":") for field in fields)}

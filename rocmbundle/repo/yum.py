"""Parsing a yum repository's repomd.xml and primary.xml."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from rpm_rs import Evr

from rocmbundle.model.package import Package
from rocmbundle.repo.index import IndexFile, parse_checksum, parse_location, parse_size, split_records
from rocmbundle.repo.streams import FormatError
from rocmbundle.repo.summary import Row, Summary

_ARCHITECTURES = ("x86_64", "noarch")
_RECORD_START = re.compile(rb"<package[\s>]")
_RECORD_END = b"</package>"
_NAME = re.compile(rb"<name>\s*([^<\s]+)\s*</name>")
_SONAME_SUFFIX = b"()(64bit)"
_PROVIDED_SONAME = re.compile(rb"""name=["']([^"'()]+)\(\)\(64bit\)["']""")


def parse_repomd(text: bytes, folder: str) -> IndexFile:
    """Where primary.xml is. Its name may change with its content."""
    if b"<repomd" not in text:
        raise FormatError("it is not a repomd.xml")
    primary = _child(_parse_xml(text), "data[@type='primary']")
    size = primary.findtext("{*}size")
    return IndexFile(
        _location(primary, folder), None if size is None else parse_size(size), _checksum(primary)
    )


def summarize_primary(chunks: Iterable[bytes]) -> Summary:
    """A distribution's index is nearly all dependency lists. So records are told apart by their tags alone,
    and only the head of one that is asked for ever goes through the XML parser."""
    return Summary(map(_summarize, _package_records(chunks)))


class YumIndex:
    def __init__(self, summary: Summary, repository: str, folder: str) -> None:
        self.folder = folder
        self._summary = summary
        self._repository = repository

    def versions(self, name: str) -> list[Package]:
        return [self._package(record) for record in _oldest_first(self._summary.named(name))][::-1]

    def names(self, glob: str) -> list[str]:
        return self._summary.names(glob)

    def providers(self, soname: str) -> list[Package]:
        records = _oldest_first(self._summary.providing(soname))
        newest = {_text(record, "name"): record for record in records}
        return sorted(map(self._package, newest.values()), key=lambda package: (package.size, package.name))

    def _package(self, record: ElementTree.Element) -> Package:
        version = _version(record)
        return Package(
            repository=self._repository,
            name=_text(record, "name"),
            version=f"{version.version}-{version.release}",
            path=_location(record, self.folder),
            size=parse_size(_child(record, "size").get("package", "")),
            checksum=_checksum(record),
        )


def _package_records(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each <package> element without its end tag. Text cannot hold that tag, since XML escapes <."""
    records = split_records(chunks, _RECORD_END)
    record = next(records)
    for following in records:
        start = _RECORD_START.search(record)
        if start is None:
            raise FormatError("a package ends that never began")
        yield record[start.start() :]
        record = following
    if b"metadata" not in record:
        raise FormatError("it is not a whole primary.xml")


def _summarize(record: bytes) -> Row:
    head = _without(_without(record, b"format"), b"description")
    name = _NAME.search(head)
    if name is None:
        raise FormatError("a package has no name")
    start = record.find(b"<rpm:provides>")
    end = record.find(b"</rpm:provides>", start) if start >= 0 else -1
    has_sonames = end >= 0 and record.find(_SONAME_SUFFIX, start, end) >= 0
    return name[1], b" ".join(_PROVIDED_SONAME.findall(record, start, end)) if has_sonames else b"", head


def _without(record: bytes, tag: bytes) -> bytes:
    start, end = record.find(b"<" + tag), record.rfind(closing := b"</%s>" % tag)
    return record[:start] + record[end + len(closing) :] if 0 <= start < end else record


def _oldest_first(heads: list[bytes]) -> list[ElementTree.Element]:
    records = (_parse_xml(head + _RECORD_END) for head in heads)
    return sorted((record for record in records if _text(record, "arch") in _ARCHITECTURES), key=_version)


def _parse_xml(text: bytes) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(text)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise FormatError(f"its XML is damaged ({error})") from None


def _child(element: ElementTree.Element, name: str) -> ElementTree.Element:
    child = element.find(f"{{*}}{name}")
    if child is None:
        raise FormatError(f"an entry lacks <{name}>")
    return child


def _text(element: ElementTree.Element, name: str) -> str:
    return (_child(element, name).text or "").strip()


def _version(record: ElementTree.Element) -> Evr:
    version = _child(record, "version")
    return Evr(version.get("epoch", "0"), version.get("ver", ""), version.get("rel", ""))


def _location(element: ElementTree.Element, folder: str) -> str:
    return parse_location(_child(element, "location").get("href", ""), folder)


def _checksum(element: ElementTree.Element) -> str:
    kind = _child(element, "checksum").get("type", "").lower()
    algorithm = "sha1" if kind == "sha" else kind  # the old createrepo's name for it
    return parse_checksum(algorithm, _text(element, "checksum"))

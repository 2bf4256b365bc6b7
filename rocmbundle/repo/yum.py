"""Parsing a yum repository's repomd.xml and primary.xml."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from rpm_rs import Evr

from rocmbundle.model.package import Package
from rocmbundle.repo.streams import FormatError

LARGEST_REPOMD = 4 << 20
LARGEST_INDEX = 8 << 30  # unpacked
LARGEST_RECORD = 64 << 20
LARGEST_PACKAGE = 64 << 30
_ARCHITECTURES = ("x86_64", "noarch")
_HEX_LENGTHS = {"sha1": 40, "sha256": 64, "sha384": 96, "sha512": 128}
_RECORD_START = re.compile(rb"<package[\s>]")
_RECORD_END = b"</package>"
_NAME = re.compile(rb"<name>\s*([^<\s]+)\s*</name>")
_SONAME_SUFFIX = b"()(64bit)"
_PROVIDED_SONAME = re.compile(rb"""name=["']([^"'()]+)\(\)\(64bit\)["']""")


@dataclass(frozen=True)
class IndexFile:
    """Where primary.xml is. Its name changes with its content."""

    path: str
    size: int | None
    checksum: str


def parse_repomd(chunks: Iterable[bytes], folder: str) -> IndexFile:
    text = b""
    for chunk in chunks:
        text += chunk
        if len(text) > LARGEST_REPOMD:
            raise FormatError(f"it is larger than {LARGEST_REPOMD >> 20} MiB")
    if b"<repomd" not in text:
        raise FormatError("it is an HTML page" if b"<html" in text.lower() else "it is not a repomd.xml")
    primary = _child(_parse_xml(text), "data[@type='primary']")
    size = primary.findtext("{*}size")
    return IndexFile(_location(primary, folder), None if size is None else _size(size), _checksum(primary))


class Index:
    """The packages of one primary.xml, by name and by the SONAMEs that they provide.

    A distribution's index unpacks to hundreds of MB, nearly all of it dependency lists. So records are told
    apart by their tags alone, and only the head of one that is asked for goes through the XML parser.
    """

    def __init__(self, chunks: Iterable[bytes], repository: str, folder: str) -> None:
        self.folder = folder
        self._repository = repository
        self._by_name: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._by_soname: defaultdict[bytes, list[bytes]] = defaultdict(list)
        for record in _split_records(chunks):
            self._add(record)

    def newest(self, name: str) -> Package | None:
        """The newest x86-64 package with exactly this name."""
        return next(iter(self._newest_of(self._by_name.get(name.encode(), []))), None)

    def providers(self, soname: str) -> list[Package]:
        """The newest version of each package that provides the library, the smallest first."""
        heads = self._by_soname.get(soname.encode(errors="replace"), [])
        return sorted(self._newest_of(heads), key=lambda package: (package.size, package.name))

    def _add(self, record: bytes) -> None:
        start, end = record.find(b"<format"), record.rfind(b"</format>")
        head = record[:start] + record[end + len(b"</format>") :] if 0 <= start < end else record
        name = _NAME.search(head)
        if name is None:
            raise FormatError("a package has no name")
        self._by_name[name[1]].append(head)
        start = record.find(b"<rpm:provides>")
        end = record.find(b"</rpm:provides>", start) if start >= 0 else -1
        if end >= 0 and record.find(_SONAME_SUFFIX, start, end) >= 0:
            for soname in _PROVIDED_SONAME.findall(record, start, end):
                self._by_soname[soname].append(head)

    def _newest_of(self, heads: list[bytes]) -> list[Package]:
        records = (_parse_xml(head + _RECORD_END) for head in heads)
        usable = [record for record in records if _text(record, "arch") in _ARCHITECTURES]
        newest = {_text(record, "name"): record for record in sorted(usable, key=_version)}
        return [self._package(record) for record in newest.values()]

    def _package(self, record: ElementTree.Element) -> Package:
        version = _version(record)
        return Package(
            repository=self._repository,
            name=_text(record, "name"),
            version=f"{version.version}-{version.release}",
            path=_location(record, self.folder),
            size=_size(_child(record, "size").get("package", "")),
            checksum=_checksum(record),
        )


def _split_records(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each <package> element without its end tag. Text cannot hold that tag, since XML escapes <."""
    rest = b""
    total = 0
    for chunk in chunks:
        total += len(chunk)
        *records, rest = (rest + chunk).split(_RECORD_END)
        if total > LARGEST_INDEX or len(rest) > LARGEST_RECORD:
            raise FormatError(
                f"it unpacks to over {LARGEST_INDEX >> 30} GiB, or {LARGEST_RECORD >> 20} MiB for one package"
            )
        for record in records:
            start = _RECORD_START.search(record)
            if start is None:
                raise FormatError("a package ends that never began")
            yield record[start.start() :]
    if b"metadata" not in rest:
        raise FormatError("it is not a whole primary.xml")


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


def _size(text: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,15}\s*", text) or int(text) > LARGEST_PACKAGE:
        raise FormatError(f"{text!r} is not a size of at most {LARGEST_PACKAGE >> 30} GiB")
    return int(text)


def _location(element: ElementTree.Element, folder: str) -> str:
    href = _child(element, "location").get("href", "")
    if not href or href.startswith("/") or "://" in href or ".." in href.split("/"):
        raise FormatError("a file's location leaves the repository")
    return f"{folder}/{href.removeprefix('./')}"


def _checksum(element: ElementTree.Element) -> str:
    kind = _child(element, "checksum").get("type", "").lower()
    algorithm = "sha1" if kind == "sha" else kind  # the old createrepo's name for it
    digits = _text(element, "checksum").lower()
    if len(digits) != _HEX_LENGTHS.get(algorithm) or not re.fullmatch("[0-9a-f]+", digits):
        raise FormatError(
            f"{kind}:{digits} is not a checksum of a supported kind ({', '.join(_HEX_LENGTHS)})"
        )
    return f"{algorithm}:{digits}"

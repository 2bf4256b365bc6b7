"""What all indexes have in common, and the index that a list of known packages makes."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from rocmbundle.model.package import Package, valid_checksum, valid_location
from rocmbundle.repo.members import LARGEST_PACKAGE
from rocmbundle.repo.streams import FormatError

LARGEST_INDEX = 8 << 30  # unpacked
LARGEST_RECORD = 16 << 20


class Index(Protocol):
    """The x86-64 packages of a repository. The lookups raise FormatError for an unusable entry."""

    folder: str

    def versions(self, name: str) -> list[Package]:
        """The packages with exactly this name, the newest first."""

    def names(self, glob: str) -> list[str]:
        """Of the packages that match."""

    def providers(self, soname: str) -> list[Package]:
        """The newest version of each package that provides the library, the smallest first."""


@dataclass(frozen=True)
class IndexFile:
    """Where the list of packages is, or another file whose size need not be known."""

    path: str
    size: int | None
    checksum: str


class PinnedIndex:
    """The packages of a lock, or those that the cache remembers."""

    folder = ""

    def __init__(self, packages: Iterable[Package]) -> None:
        self._packages = list(packages)

    def versions(self, name: str) -> list[Package]:
        return [package for package in self._packages if package.name == name]

    def names(self, glob: str) -> list[str]:
        return fnmatch.filter([package.name for package in self._packages], glob)

    def providers(self, soname: str) -> list[Package]:
        return [package for package in self._packages if soname in package.sonames]


def split_records(chunks: Iterable[bytes], separator: bytes) -> Iterator[bytes]:
    """What lies between the separators, and at last what follows them."""
    rest = b""
    total = 0
    for chunk in chunks:
        total += len(chunk)
        *records, rest = (rest + chunk).split(separator)
        if total > LARGEST_INDEX or len(rest) > LARGEST_RECORD:
            raise FormatError(
                f"it unpacks to over {LARGEST_INDEX >> 30} GiB, or {LARGEST_RECORD >> 20} MiB for one package"
            )
        yield from records
    yield rest


def parse_size(text: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,15}\s*", text) or int(text) > LARGEST_PACKAGE:
        raise FormatError(f"{text!r:.40} is not a size of at most {LARGEST_PACKAGE >> 30} GiB")
    return int(text)


def parse_location(path: str, folder: str) -> str:
    with _as_format_error():
        return f"{folder}/{valid_location(path)}"


def parse_checksum(algorithm: str, digits: str) -> str:
    with _as_format_error():
        return valid_checksum(algorithm, digits)


@contextmanager
def _as_format_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FormatError(str(error)) from None

"""A file that is yet to be written, and where it comes from."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from rocmbundle.elf.reader import Elf
from rocmbundle.model.content import Content
from rocmbundle.model.package import Found, Package
from rocmbundle.model.purl import Purl


@dataclass(frozen=True, slots=True)
class PlannedFile:
    content: Content
    reason: str
    found: Path | None = None  # where it lies on this machine, unless it is ours or the wheel's own
    package: Package | None = None  # the download that it came out of
    purl: Purl | None = None  # failing that, the package that put it on this machine
    elf: Elf | None = None  # as it was before relocation
    is_program: bool = False

    @classmethod
    def copy_of(cls, found: Found, reason: str) -> PlannedFile:
        return cls(Content.of_span(found.source, found.span), reason, found.source, found.package)

    @property
    def is_executable(self) -> bool:
        return self.is_program or self.elf is not None

"""AOTriton's release tarballs, as the user names them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from rocmbundle.model.package import Package, valid_checksum
from rocmbundle.runtime.errors import UsageError

AOTRITON = "aotriton"  # the component, and the repository of its packages
_NAME = re.compile(r"([\w.+-]+?)\.(?:tar\.gz|tgz|tar\.xz|tar\.zst|tar\.bz2)", re.ASCII)
_VERSION = re.compile(r"aotriton-(\d[\w.]*)")


@dataclass(frozen=True)
class Tarball:
    folder: str = field(repr=False)  # or a URL, which may hold a password
    package: Package

    @classmethod
    def parse(cls, text: str) -> Tarball:
        """PLACE#sha256=HEX, as pip takes it. Raises UsageError, which never repeats the place."""
        place, _, pin = text.rpartition("#")
        algorithm, _, digits = pin.partition("=")
        folder, slash, file_name = place.strip().rpartition("/")
        name = _NAME.fullmatch(file_name)
        if name is None or algorithm.strip().lower() != "sha256":
            raise UsageError(
                "expected a tarball's URL or path with its checksum, as in NAME.tar.gz#sha256=HEX"
            )
        try:
            checksum = valid_checksum("sha256", digits.strip())
        except ValueError:
            raise UsageError(
                f"the checksum of {file_name} is not 64 hexadecimal digits, as sha256sum prints"
            ) from None
        version = _VERSION.match(name[1])
        package = Package(AOTRITON, name[1], version[1] if version else "", file_name, 0, checksum)
        return cls(folder + slash, package)

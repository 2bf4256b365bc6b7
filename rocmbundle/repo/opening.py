"""Opening a package as it downloads, once its signature has passed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager

from rocmbundle.model.errors import SignatureError
from rocmbundle.model.package import Package
from rocmbundle.repo import rpm
from rocmbundle.repo.members import Entry
from rocmbundle.repo.pgp import Signed
from rocmbundle.repo.rpm_header import Header, read_header
from rocmbundle.repo.streams import Reader
from rocmbundle.repo.transfer import Transfers
from rocmbundle.repo.trust import Trust


def is_rpm(package: Package) -> bool:
    return not package.path.endswith(".deb")


@contextmanager
def open_package(
    package: Package, transfers: Transfers, trust: Trust | None, *, fresh: bool
) -> Iterator[tuple[str | None, Iterator[Entry]]]:
    """The key that signed an RPM, and the members."""
    with transfers.stream(package, package.path.rpartition("/")[2], package.name, fresh=fresh) as chunks:
        reader = Reader(chunks)
        if is_rpm(package):
            header = read_header(reader)
            signer = (
                signer_of_rpm(header, package, trust, transfers.describe(package.path)) if trust else None
            )
            members = rpm.read_members(header, reader)
        else:
            from rocmbundle.repo import deb  # tarfile is slow to import

            signer, members = None, deb.read_members(reader)
        with closing(members):
            yield signer, members


def signer_of_rpm(header: Header, package: Package, trust: Trust, where: str) -> str:
    signer = trust.signer_of(Signed.detached(header.signed_bytes, header.signatures), where)
    # The index is not signed, so it could pass off any package of that key under this name.
    if (header.name, header.version) != (package.name, package.version):
        raise SignatureError(
            f"{where} is signed as {header.name} {header.version}, "
            f"but listed as {package.name} {package.version}. Use another mirror."
        )
    return signer

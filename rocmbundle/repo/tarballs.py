"""Taking AOTriton out of its tarballs. The user's checksum stands in for an index and a signature."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from rocmbundle.model.errors import RepositoryError
from rocmbundle.model.tarball import Tarball
from rocmbundle.repo.client import Access
from rocmbundle.repo.index import IndexFile
from rocmbundle.repo.members import Entry
from rocmbundle.repo.mirror import open_mirror
from rocmbundle.repo.store import Unpacked, unpack
from rocmbundle.repo.streams import drain
from rocmbundle.repo.transfer import Transfers
from rocmbundle.runtime.errors import UsageError

_TOP = "aotriton/"
_LIBRARY = "lib/libaotriton_v2.so"
_KEEP = [_TOP + glob for glob in (f"{_LIBRARY}*", "lib/aotriton.images/*", "include/*", "share/doc/*")]


def unpack_tarballs(tarballs: Sequence[Tarball], access: Access) -> list[Unpacked]:
    """With their files named as in a root. Exactly one of them must have the library."""
    unpacked = [_unpack(tarball, access) for tarball in tarballs]
    with_library = [
        each.package.path for each in unpacked if any(path.startswith(_LIBRARY) for path in each.files)
    ]
    if len(with_library) > 1:
        raise UsageError(f"{' and '.join(with_library)} each hold AOTriton's library. Pass only one.")
    if not with_library:
        raise UsageError(
            "AOTriton is in none of AMD's packages, and no tarball of --aotriton holds its library.\n"
            "Pass --aotriton URL#sha256=HEX for its ...-shared.tar.gz, and for each ...-images-....tar.gz."
        )
    if len(versions := {each.package.version for each in unpacked} - {""}) > 1:
        raise UsageError(f"the tarballs are of AOTriton {' and '.join(sorted(versions))}. Pass those of one.")
    return unpacked


def _unpack(tarball: Tarball, access: Access) -> Unpacked:
    package = tarball.package
    whole = unpack(access.cache, package, _KEEP, partial(_open, tarball, access), signed=False)
    if not whole.files:
        raise RepositoryError(f"{package.path} has nothing in {_TOP}lib. Pass one of AOTriton's releases.")
    return Unpacked(package, {name.removeprefix(_TOP): member for name, member in whole.files.items()})


@contextmanager
def _open(tarball: Tarball, access: Access) -> Iterator[tuple[None, Iterator[Entry]]]:
    from rocmbundle.repo import tar  # tarfile is slow to import

    stopped, name = threading.Event(), tarball.package.path
    mirror = open_mirror(tarball.folder, "--aotriton", stopped, offline=access.offline)
    transfers, file = (
        Transfers(mirror, access.progress, stopped),
        IndexFile(name, None, tarball.package.checksum),
    )
    try:
        with (
            transfers.blaming(name, "a usable tarball"),
            transfers.stream(file, name, "AOTriton", fresh=False) as chunks,
            closing(tar.read_members(chunks)) as members,
        ):
            yield None, members
            drain(chunks)  # the checksum is compared only at the end
    finally:
        transfers.stop()
        if mirror:
            mirror.close()

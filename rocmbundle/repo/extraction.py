"""Writing the wanted files of a package into a folder, as it downloads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import deflate

from rocmbundle.model.content import READ_SIZE
from rocmbundle.model.manifests import catalogue, matcher
from rocmbundle.repo.links import wanted_aliases
from rocmbundle.repo.members import LARGEST_PACKAGE, Budget, Entry, File, HardLink, Link
from rocmbundle.repo.streams import FormatError

DATA = "data"

# Gives the key that signed the package, if that is known, and its members. It raises unless all was well.
OpenPackage = Callable[[], AbstractContextManager[tuple[str | None, Iterator[Entry]]]]


@dataclass
class Listing:
    """Files are stored under numbers, so that no name in a package decides where anything is written."""

    keep: list[str]
    signed_by: str | None = None
    signed_as: str | None = None  # the name and version that the signature covers
    names: dict[str, int] = field(default_factory=dict)
    aliases: dict[str, int] = field(default_factory=dict)
    # By number: the stored file, the offset in it, the size and the execute bit.
    places: list[tuple[str, int, int, bool]] = field(default_factory=list)
    crcs: dict[str, int] = field(default_factory=dict)  # of each stored file


def extract(open_package: OpenPackage, keep: Sequence[str], folder: Path) -> Listing:
    """Store the members that match a glob in `keep`, and the files that such a link leads to."""
    is_wanted = matcher(keep)
    tops = {glob.partition("/")[0] for glob in keep}
    targets: set[str] = set()

    def is_needed(name: str) -> bool:
        return is_wanted(name) or name in targets

    while True:
        listing = Listing(list(keep))
        with open_package() as (listing.signed_by, members), (folder / DATA).open("wb", READ_SIZE) as data:
            stored, files, links = _store(members, is_needed, listing, data)
        names = {name: first for name, first in files.items() if is_wanted(name)}
        aliases = {
            name: files[target] for name, target in wanted_aliases(files, links, is_wanted, tops).items()
        }
        needed = {*names.values(), *aliases.values()}
        if needed <= stored.keys():
            listing.names = {name: stored[first] for name, first in names.items()}
            listing.aliases = {name: stored[first] for name, first in aliases.items() if name not in names}
            return listing
        # A link may come after its file has gone by unwanted. That is rare, and costs a second download.
        targets.update(needed)


def _store(
    members: Iterable[Entry], is_wanted: Callable[[str], bool], listing: Listing, data: BinaryIO
) -> tuple[dict[str, int], dict[str, str], dict[str, str]]:
    """The number of each stored file by its first name, the first name behind every name, and the links."""
    stored: dict[str, int] = {}
    files: dict[str, str] = {}
    links: dict[str, str] = {}
    room = Budget(LARGEST_PACKAGE, f"it unpacks to more than {LARGEST_PACKAGE >> 30} GiB")
    for member in members:
        if isinstance(member, Link):
            links[member.name] = member.target
        elif isinstance(member, HardLink) and member.target in links:
            links[member.name] = links[member.target]
        elif isinstance(member, HardLink):
            if member.target not in files:
                raise FormatError(f"its hard link {member.name} leads to no file")
            files[member.name] = files[member.target]
        else:
            room.spend(member.size)
            files.update(dict.fromkeys(member.names, member.names[0]))
            if any(map(is_wanted, member.names)):
                stored[member.names[0]] = len(listing.places)
                _write(member, listing, data)
    return stored, files, links


def _write(file: File, listing: Listing, data: BinaryIO) -> None:
    """The math libraries' data shares one file, since making thousands takes longer than decoding them."""
    name = DATA if catalogue().is_unread(file.names[0]) else str(len(listing.places))
    with nullcontext(data) if name == DATA else Path(data.name).with_name(name).open("wb") as output:
        listing.places.append((name, output.tell(), file.size, file.executable))
        crc = listing.crcs.get(name, 0)
        for piece in file.data:
            output.write(piece)
            crc = deflate.crc32(piece, crc)
        listing.crcs[name] = crc

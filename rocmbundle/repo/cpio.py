"""The two kinds of cpio archive that rpm writes."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from itertools import count

from rocmbundle.repo.members import LONGEST_PATH, check_count, member_name
from rocmbundle.repo.streams import FormatError, Reader, drain

_MAGICS = (b"070701", b"070702")
# For packages with a file of 4 GiB or more: an entry is only its number in the RPM header.
_STRIPPED_MAGIC = b"07070X"


def read_cpio(
    archive: Reader, listed: Sequence[tuple[str, int]]
) -> Iterator[tuple[str, int, Iterator[memoryview]]]:
    """Name, size and data of each entry. `listed` has the first two for a stripped archive."""
    for number in count():
        magic = archive.read(6)
        if magic == _STRIPPED_MAGIC:
            (position,) = _read_fields(archive, 1)
            if position >= len(listed):
                raise FormatError("its payload has a member that its header lacks")
            name, size = listed[position]
        elif magic in _MAGICS:
            fields = _read_fields(archive, 13)
            size, name_size = fields[6], fields[11]
            if name_size > LONGEST_PATH:
                raise FormatError(f"a member has a name of {name_size} bytes")
            name = member_name(archive.read(name_size).partition(b"\0")[0].decode(errors="replace"))
            if name == "TRAILER!!!":
                return
        else:
            raise FormatError("its payload is not a cpio archive")
        check_count(number + 1)
        archive.skip(-archive.position % 4)
        data = archive.pieces(size)
        yield name, size, data
        drain(data)
        archive.skip(-archive.position % 4)


def _read_fields(archive: Reader, number: int) -> tuple[int, ...]:
    text = archive.read(8 * number)
    if not re.fullmatch(rb"[0-9a-fA-F]+", text):
        raise FormatError("its payload is not a cpio archive")
    return struct.unpack(f">{number}I", bytes.fromhex(text.decode()))

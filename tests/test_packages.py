"""RPMs, cpio archives, links and compressed streams."""

import bz2
import contextlib
import gzip
import lzma

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocmbundle.repo import rpm
from rocmbundle.repo.links import with_aliases
from rocmbundle.repo.streams import FormatError, Reader, decompressed, zstd
from standin.repository import HardLink, Link, Rpm

CODECS = [gzip.compress, lambda data: lzma.compress(data, preset=0), bz2.compress, zstd.compress]
FILE = 0o100644


def in_chunks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def collect(members):
    found = {}
    for member in members:
        if isinstance(member, rpm.Link):
            found[member.name] = Link(member.target)
        else:
            found.update(dict.fromkeys(member.names, b"".join(member.data)))
    return found


def cpio(*entries, magic=b"070701"):
    archive = b""
    for name, mode, inode, links, data in [*entries, ("TRAILER!!!", 0, 0, 1, b"")]:
        fields = (inode, mode, 0, 0, links, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (magic + b"".join(b"%08X" % field for field in fields) + name.encode() + b"\0", data):
            archive += part + bytes(-len(part) % 4)
    return Reader([archive])


@settings(max_examples=60)
@given(
    members=st.dictionaries(
        st.text("abcé ", min_size=1, max_size=9).map("opt/x{}x".format),
        st.binary(max_size=99) | st.text("ab/.", min_size=1, max_size=9).map(Link),
        min_size=1,
    ),
    compression=st.sampled_from(["Xz", "Zstd", "Gzip", "NONE"]),
    chunk_size=st.integers(1, 5000),
)
def test_members_come_out_as_they_went_in(members, compression, chunk_size):
    data = Rpm("p", "1", "1", members, compression=compression).to_bytes()

    found = collect(rpm.read_members(in_chunks(data, chunk_size), lambda name: "a" in name))

    assert found == {name: each for name, each in members.items() if "a" in name or isinstance(each, Link)}


@pytest.mark.parametrize("wanted", ["a", "b", "c", "abc"])
def test_each_name_of_a_hard_link_gets_the_data(wanted):
    data = Rpm(
        "p", "1", "1", {f"opt/{name}": HardLink(b"data", "group") for name in "abc"}, compression="NONE"
    ).to_bytes()

    assert data.count(b"data") == 1
    assert collect(rpm.read_members([data], lambda name: name[-1] in wanted)) == {
        f"opt/{name}": b"data" for name in wanted
    }


def test_empty_hard_links_are_kept():
    archive = cpio(("./a", FILE, 7, 2, b""), ("./b", FILE, 7, 2, b""))

    assert collect(rpm.read_cpio(archive, lambda name: True)) == {"a": b"", "b": b""}


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        (cpio(("./opt/../../etc/x", FILE, 1, 1, b"")), "would leave the destination"),
        (cpio(magic=b"07070X"), "4 GiB or more"),
        (cpio(magic=b"070707"), "not a cpio archive"),
        (cpio(("x" * 5000, FILE, 1, 1, b"")), "a name of 5001 bytes"),
    ],
)
def test_an_unusable_archive_is_refused(archive, words):
    with pytest.raises(FormatError, match=words):
        collect(rpm.read_cpio(archive, lambda name: False))


@given(st.sampled_from(["Xz", "Zstd", "Gzip", "NONE"]), st.data())
def test_a_cut_package_is_refused_and_a_damaged_one_raises_nothing_else(compression, data):
    package = bytearray(Rpm("p", "1", "1", {"opt/a": b"text" * 50}, compression=compression).to_bytes())
    position = data.draw(st.integers(0, len(package) - 1) | st.integers(len(package) - 200, len(package) - 1))

    with pytest.raises(FormatError):
        collect(rpm.read_members([bytes(package[:position])], lambda name: True))
    package[position] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(FormatError):
        collect(rpm.read_members([bytes(package)], lambda name: True))


@given(st.lists(st.binary(), min_size=1, max_size=3), st.sampled_from(CODECS), st.integers(1, 200))
def test_joined_streams_decompress_in_any_chunking(parts, compress, chunk_size):
    packed = b"".join(map(compress, parts))

    assert b"".join(decompressed(in_chunks(packed, chunk_size))) == b"".join(parts)


@pytest.mark.parametrize("compress", CODECS)
def test_a_stream_that_expands_greatly_comes_in_bounded_chunks(compress):
    sizes = list(map(len, decompressed([compress(bytes(30 << 20))])))

    assert (sum(sizes), max(sizes)) == (30 << 20, 1 << 20)


def test_links_lead_through_links_and_folders_and_loops_lead_nowhere():
    files = {"p/lib/llvm/bin/lld": 1, "p/lib/llvm-other/x": 2}
    links = {
        "p/llvm": "./lib/llvm",
        "p/bin/ld": "../llvm/bin/lld",
        "p/absolute": "/p/bin/ld",
        "p/unwanted": "bin/ld",
        "p/loop": "loop",
        "p/dangling": "/etc/passwd",
    }

    found = with_aliases(files, links, lambda name: name != "p/unwanted")

    assert found == {**files, "p/llvm/bin/lld": 1, "p/bin/ld": 1, "p/absolute": 1}

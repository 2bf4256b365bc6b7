"""RPMs, debs and the links in them."""

import contextlib
import lzma
import shutil
import subprocess
import tarfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import in_chunks, needs_programs
from rocmbundle.repo import deb, members, rpm
from rocmbundle.repo.cpio import read_cpio
from rocmbundle.repo.extraction import extract
from rocmbundle.repo.links import wanted_aliases
from rocmbundle.repo.rpm_header import read_header
from rocmbundle.repo.streams import FormatError, Reader
from rocmbundle.repo.tar import _read_tar
from standin.apt import ar, deb_bytes
from standin.repository import HardLink, Link, Rpm, mode_of
from standin.rpmbuild import build_rpm

FORMATS = {
    "rpm": Rpm.to_bytes,
    "rpm with 64-bit sizes": lambda package: replace(package, format="V6").to_bytes(),
    "deb": deb_bytes,
}
COMPRESSIONS = ["Xz", "Zstd", "Gzip", "NONE"]


def read(chunks):
    reader = Reader(chunks)
    if reader.peek(2) == b"!<":
        return deb.read_members(reader)
    return rpm.read_members(read_header(reader), reader)


def collect(entries):
    found = {}
    for entry in entries:
        if isinstance(entry, members.Link):
            found[entry.name] = Link(entry.target)
        elif isinstance(entry, members.HardLink):
            found[entry.name] = found[entry.target]
        else:
            data = b"".join(entry.data)
            assert (entry.executable, entry.size) == (mode_of(data) == 0o755, len(data))
            found.update(dict.fromkeys(entry.names, data))
    return found


def extracted(data, keep, folder):
    """The kept files by name, and how often the package was read."""
    passes = []

    def open_package():
        passes.append(1)
        return contextlib.nullcontext((None, read([data])))

    listing = extract(open_package, keep, folder)
    names = {**listing.names, **listing.aliases}
    return {name: (folder / listing.places[number][0]).read_bytes() for name, number in names.items()}, len(
        passes
    )


def cpio(*names, magic=b"070701"):
    archive = b""
    for name in [*names, "TRAILER!!!"]:
        part = magic + b"%08X" * 13 % (*[0] * 11, len(name) + 1, 0) + name.encode() + b"\0"
        archive += part + bytes(-len(part) % 4)
    return archive


def deb_of(*infos, format=tarfile.GNU_FORMAT):
    headers = b""
    for name, attributes in infos:
        info = tarfile.TarInfo(name)
        for key, value in attributes.items():
            setattr(info, key, value)
        headers += info.tobuf(format)
    return ar({"debian-binary": b"2.0\n", "data.tar": headers + bytes(tarfile.RECORDSIZE)})


@settings(max_examples=90)
@given(
    content=st.dictionaries(
        st.text("abcé ", min_size=1, max_size=9).map("opt/x{}x".format)
        | st.just("opt/" + "long/" * 40 + "x"),
        st.binary(max_size=99) | st.just(b"#!/bin/sh") | st.text("ab/.", min_size=1, max_size=9).map(Link),
        min_size=1,
    ),
    kind=st.sampled_from(sorted(FORMATS)),
    compression=st.sampled_from(COMPRESSIONS),
    chunk_size=st.integers(1, 5000),
)
def test_members_come_out_as_they_went_in(content, kind, compression, chunk_size):
    data = FORMATS[kind](Rpm("p", "1", "1", content, compression=compression))

    assert collect(read(in_chunks(data, chunk_size))) == content


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("wanted", ["a", "b", "c", "abc"])
@pytest.mark.parametrize("text", [b"payload!", b""])
def test_each_name_of_a_hard_link_gets_the_data(tmp_path, kind, wanted, text):
    content = {f"opt/{name}": HardLink(text, "group") for name in "abc"}
    data = FORMATS[kind](Rpm("p", "1", "1", {**content, "opt/d": b"other"}, compression="NONE"))

    assert data.count(b"payload!") == bool(text)
    assert extracted(data, [f"opt/[{wanted}]"], tmp_path)[0] == {f"opt/{name}": text for name in wanted}


@pytest.mark.parametrize("kind", FORMATS)
def test_only_a_link_to_an_unwanted_file_costs_a_second_pass(tmp_path, kind):
    data = FORMATS[kind](Rpm("p", "1", "1", {"opt/a": b"text", "opt/b": b"no", "opt/z": Link("a")}))

    assert extracted(data, ["opt/z"], tmp_path) == ({"opt/z": b"text"}, 2)
    assert extracted(data, ["opt/[az]"], tmp_path) == ({"opt/a": b"text", "opt/z": b"text"}, 1)
    assert [path.read_bytes() for path in tmp_path.glob("[0-9]")] == [b"text"]


@pytest.mark.skipif(not shutil.which("rpmbuild"), reason="needs rpmbuild")
@pytest.mark.parametrize(("payload", "algorithm"), [("w2.xzdio", 1), ("w2T2.xzdio", 8), ("w9.zstdio", 10)])
def test_an_rpm_made_by_rpmbuild_is_read(payload, algorithm):
    content = {"opt/a": b"#!/bin/sh", "opt/é/empty": b"", "opt/c": Link("a")}

    data = build_rpm(Rpm("p", "1", "1", content), payload, _binary_filedigest_algorithm=algorithm)

    assert collect(read([data])) == content


@needs_programs("dpkg-deb")
@pytest.mark.parametrize("compression", ["gzip", "xz", "zstd", "none"])
def test_a_deb_made_by_dpkg_is_read(tmp_path, compression):
    tree = tmp_path / "tree"
    for folder in ("DEBIAN", "opt/empty"):
        (tree / folder).mkdir(parents=True)
    (tree / "DEBIAN/control").write_text("Package: pp\nVersion: 1\nArchitecture: all\n")
    (tree / "opt/a").write_text("#!/bin/sh")
    (tree / "opt/a").chmod(0o755)
    (tree / "opt/b").hardlink_to(tree / "opt/a")
    (tree / "opt/c").symlink_to("a")
    subprocess.run(["dpkg-deb", f"-Z{compression}", "-b", tree, "p.deb"], check=True, capture_output=True)

    with open("p.deb", "rb") as file:
        assert collect(read([file.read()])) == {
            "opt/a": b"#!/bin/sh",
            "opt/b": b"#!/bin/sh",
            "opt/c": Link("a"),
        }


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_member_of_over_8_gib_is_stepped_over_in_a_deb(format):
    large, small = tarfile.TarInfo("opt/large"), tarfile.TarInfo("opt/small")
    large.size = 9 << 30
    zeros = memoryview(bytes(1 << 26))
    tar = [large.tobuf(format), *[zeros] * (large.size >> 26), small.tobuf(format), bytes(1024)]

    entries = _read_tar(Reader(tar))

    assert [(*entry.names, entry.size) for entry in entries] == [("opt/large", 9 << 30), ("opt/small", 0)]


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        (cpio("./opt/../../etc/x"), "would leave the destination"),
        (b"07070X00000007", "a member that its header lacks"),
        (cpio(magic=b"070707"), "not a cpio archive"),
        (cpio("x" * 5000), "a name of 5001 bytes"),
    ],
    ids=["escaping", "unlisted", "old format", "long name"],
)
def test_an_unusable_cpio_archive_is_refused(archive, words):
    with pytest.raises(FormatError, match=words):
        list(read_cpio(Reader([archive]), []))


@pytest.mark.parametrize(
    ("package", "words"),
    [
        (deb_of(("./opt/../../x", {})), "would leave the destination"),
        (deb_of(("opt/x", {"type": tarfile.LNKTYPE, "linkname": "../etc/passwd"})), "would leave"),
        (deb_of(("opt/x", {"type": tarfile.LNKTYPE, "linkname": "/etc/passwd"})), "leads to no file"),
        (deb_of(("opt/x", {"type": tarfile.SYMTYPE, "linkname": "/etc/passwd"})), "would leave"),
        (deb_of(("opt/x", {"type": tarfile.SYMTYPE, "linkname": "../../opt/y"})), "would leave"),
        (deb_of(("opt/x", {"size": 65 << 30})), "more than 64 GiB"),
        (deb_of(("x" * 2_000_000, {})), "a header of"),
        (deb_of(("opt/x", {}), ("opt/y", {})).replace(b"opt/y", b"opt/z"), "tar archive is damaged"),
        (ar({"debian-binary": b"2.0\n", "x": b""}) + b"?" * 60, "no data.tar"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_deb_is_refused(tmp_path, package, words):
    with pytest.raises(FormatError, match=words):
        extracted(package, ["opt/*"], tmp_path)


@pytest.mark.parametrize("kind", FORMATS)
def test_too_many_members_are_refused(monkeypatch, kind):
    monkeypatch.setattr(members, "MOST_MEMBERS", 3)

    def package(count):
        return [FORMATS[kind](Rpm("p", "1", "1", {f"opt/{number}": b"" for number in range(count)}))]

    assert len(collect(read(package(3)))) == 3
    with pytest.raises(FormatError, match="more than 3 members"):
        collect(read(package(4)))


@pytest.mark.parametrize(("old", "new"), [(b"genuine", b"forgery"), (b"./opt/a\0", b"./opt/z\0")])
def test_a_payload_must_have_the_files_that_the_header_lists(old, new):
    data = Rpm("p", "1", "1", {"opt/a": b"genuine"}, compression="NONE").to_bytes()

    with pytest.raises(FormatError, match="opt/a is not the one that its header lists"):
        collect(read([data.replace(old, new)]))


def test_links_are_taken_from_the_header_and_not_from_the_payload():
    data = Rpm("p", "1", "1", {"opt/a": Link("genuine")}, compression="NONE").to_bytes()
    header, _, rest = data.rpartition(b"genuine")

    assert b"070701" in header
    assert collect(read([header + b"forgery" + rest])) == {"opt/a": Link("genuine")}


@settings(max_examples=400)
@given(st.sampled_from(sorted(FORMATS)), st.sampled_from(COMPRESSIONS), st.data())
def test_a_cut_package_is_refused_and_a_damaged_one_raises_nothing_else(kind, compression, data):
    content = {"opt/a": b"text" * 50, "opt/b": Link("a")}
    package = bytearray(FORMATS[kind](Rpm("p", "1", "1", content, compression=compression)))
    last = len(package) - 5  # what follows may be padding
    position = data.draw(st.integers(0, last) | st.integers(last - 200, last))

    def read_all(chunk):
        for entry in read([bytes(chunk)]):
            b"".join(getattr(entry, "data", ()))

    with pytest.raises(FormatError):
        read_all(package[:position])
    package[position] ^= data.draw(st.integers(1, 255))
    with contextlib.suppress(FormatError):
        read_all(package)


def test_a_deb_may_have_other_parts_around_its_data():
    tar = deb_of(("opt/a", {}))[8 + 64 + 60 :]
    parts = {"debian-binary/": b"2.0\n", "_odd": b"x", "data.tar.xz/": lzma.compress(tar), "_gpgorigin": b"y"}

    assert collect(read([ar(parts)])) == {"opt/a": b""}


def test_links_lead_through_links_and_folders_and_loops_lead_nowhere():
    files = ["p/lib/llvm/bin/lld", "p/lib/llvm-other/x"]
    links = {
        "p/llvm": "./lib/llvm",
        "p/lib/llvm/bin/ld.lld": "lld",
        "p/bin/ld": "../llvm/bin/lld",
        "p/absolute": "/p/bin/ld",
        "p/unwanted": "/etc/passwd",
        "p/loop": "loop",
        "p/dangling": "flang",
    }

    found = wanted_aliases(files, links, lambda name: name != "p/unwanted", {"p"})

    assert found == dict.fromkeys(
        ["p/llvm/bin/lld", "p/llvm/bin/ld.lld", "p/lib/llvm/bin/ld.lld", "p/bin/ld", "p/absolute"], files[0]
    )


@pytest.mark.parametrize("kind", FORMATS)
def test_too_much_text_in_names_is_refused(monkeypatch, kind):
    monkeypatch.setattr(members, "LARGEST_NAMES", 1000)
    package = Rpm("a", "1", "1", {f"opt/{'long' * 50}/{number}": b"" for number in range(6)})

    with pytest.raises(FormatError, match="names of its members"):
        collect(read([FORMATS[kind](package)]))


def test_links_that_take_long_to_follow_are_refused():
    links = {f"opt/{number}": "a/" * 2000 for number in range(100_000)}

    with pytest.raises(FormatError, match="too many names"):
        wanted_aliases(set(), links, lambda _: True, ["opt"])


def test_a_hard_link_to_a_symbolic_link_is_one_too(tmp_path):
    data = deb_of(
        ("opt/file", {}),
        ("opt/link", {"type": tarfile.SYMTYPE, "linkname": "file"}),
        ("opt/twin", {"type": tarfile.LNKTYPE, "linkname": "opt/link"}),
    )

    assert extracted(data, ["opt/*"], tmp_path)[0].keys() == {"opt/file", "opt/link", "opt/twin"}

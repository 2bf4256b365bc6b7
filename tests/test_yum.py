import contextlib
import lzma
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rocmbundle
from helpers import in_chunks
from rocmbundle.repo import yum
from rocmbundle.repo.decompression import zstd
from rocmbundle.repo.streams import FormatError
from rocmbundle.repo.summary import Summary
from standin import tiny
from standin.repository import Rpm, primary_xml, record, write_repository

LIBRARY = "libx.so.1()(64bit)"


def primary(*rpms):
    return primary_xml([record(rpm, f"Packages/{rpm.file_name}", b"x" * len(rpm.name)) for rpm in rpms])


def index_of(text, size=1 << 20):
    return yum.YumIndex(
        Summary.from_bytes(yum.summarize_primary(in_chunks(text, size)).to_bytes()), "os", "repo"
    )


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "a-devel", "a6.2.0", "c++"]),
            st.integers(1, 120),
            st.sampled_from(["x86_64", "i686", "src"]),
            st.booleans(),
        ),
        unique_by=lambda row: row[:3],
    ),
    st.integers(1, 3000),
)
def test_the_newest_x86_64_package_is_found_by_exact_name_and_by_soname(rows, chunk_size):
    rpms = [
        Rpm(name, f"1.{minor}", "1", arch=arch, provides=(LIBRARY,) * provides, requires=(LIBRARY,))
        for name, minor, arch, provides in rows
    ]

    index = index_of(primary(*rpms), chunk_size)

    usable = [row for row in rows if row[2] == "x86_64"]
    minors = sorted((minor for name, minor, _, _ in usable if name == "a"), reverse=True)
    assert [each.path for each in index.versions("a")] == [
        f"repo/Packages/a-1.{n}-1.x86_64.rpm" for n in minors
    ]
    providers = sorted({name for name, _, _, provides in usable if provides}, key=len)
    assert [package.name for package in index.providers("libx.so.1")] == providers


def test_an_epoch_beats_a_version():
    text = primary(Rpm("a", "1", "1"), Rpm("a", "2", "1")).replace(b'epoch="0"', b'epoch="1"', 1)

    assert index_of(text).versions("a")[0].version == "1-1"


def test_a_bom_and_crlf_change_nothing():
    text = primary(Rpm("a", "1", "1", provides=(LIBRARY,)))

    assert index_of(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")).providers("libx.so.1") == [
        index_of(text).versions("a")[0]
    ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'href="Packages/', b'href="../', "leaves the repository"),
        (b'href="Packages/', b'href="http://elsewhere/', "leaves the repository"),
        (b'type="sha256"', b'type="md5"', "not a checksum of a supported kind"),
        (b'package="1"', b'package="99999999999999"', "not a size of at most"),
        (b"</metadata>", b"", "not a whole primary.xml"),
    ],
)
def test_an_unusable_entry_is_refused(old, new, words):
    with pytest.raises(FormatError, match=words):
        index_of(primary(Rpm("a", "1", "1")).replace(old, new)).versions("a")[0]


def test_an_index_that_would_fill_the_memory_is_refused():
    entry = record(Rpm("a", "1", "1"), "a.rpm", b"").replace("A stand-in", "x" * 100_000).encode()

    with pytest.raises(FormatError, match="checksums take over 48 MiB"):
        yum.summarize_primary(iter(lambda: entry, None))


def test_an_endless_record_is_refused():
    with pytest.raises(FormatError, match="for one package"):
        yum.summarize_primary(iter(lambda: bytes(16 << 20), None))


@given(st.data())
def test_damaged_indexes_raise_nothing_but_our_error(stand_in, data):
    def damage(text):
        start = data.draw(st.integers(0, len(text)))
        return text[:start] + data.draw(st.binary(max_size=5)) + text[start + data.draw(st.integers(0, 40)) :]

    with contextlib.suppress(FormatError):
        repomd = (stand_in / "amd/rocm/el8/6.2/main/repodata/repomd.xml").read_bytes()
        assert yum.parse_repomd(damage(repomd), "repo").path.startswith("repo/")
    with contextlib.suppress(FormatError):
        packages = index_of(damage(primary(Rpm("a", "1", "1", provides=(LIBRARY,))))).providers("libx.so.1")
        assert all(package.path.startswith("repo/") for package in packages)


@pytest.mark.parametrize(("suffix", "pack"), [(".xz", lzma.compress), (".zst", zstd.compress), ("", bytes)])
def test_an_index_may_be_packed_in_any_way(tmp_path, suffix, pack):
    write_repository(tmp_path / "m/rocm/el8/6.2/main", tiny.rocm_packages("6.2.0"), pack=pack, suffix=suffix)

    assert rocmbundle.fetch(rocm="6.2", component="headers", mirror=tmp_path / "m").find("hsa/hsa.h")


def test_a_republished_package_is_not_taken_from_the_cache(tmp_path):
    rpms = tiny.rocm_packages("6.2.0")
    for text in (b"first", b"again"):
        next(rpm for rpm in rpms if rpm.name == "hsa-rocr-devel").members[
            "opt/rocm-6.2.0/include/hsa/hsa.h"
        ] = text
        shutil.rmtree(tmp_path / "m", ignore_errors=True)
        write_repository(tmp_path / "m/rocm/el8/6.2/main", rpms)

        root = rocmbundle.fetch(rocm="6.2", component="headers", mirror=tmp_path / "m", force=True)

        assert root.header("hsa/hsa.h").read_bytes() == text

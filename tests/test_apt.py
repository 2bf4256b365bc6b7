import contextlib
import re
import shutil

import pytest
from debian.deb822 import Packages
from debian.debian_support import Version
from hypothesis import given
from hypothesis import strategies as st

import rocmbundle
from helpers import SHARED_DATA, in_chunks, needs_shared_data, reply
from rocmbundle.repo.apt import AptIndex, parse_release, summarize_packages
from rocmbundle.repo.streams import FormatError
from standin import signing

SUM = "ab" * 32


def stanza(name="a", version="1-1", architecture="amd64"):
    return [
        f"Package: {name}",
        f"Version: {version}",
        f"Architecture: {architecture}",
        f"Filename: pool/{name}_{version}_{architecture}.deb",
        "Size: 7",
        f"SHA256: {SUM}",
        "Description: first\n Package: b\n .\n \n Size: 9",
    ]


def index_of(text, size=1 << 20):
    return AptIndex(summarize_packages(in_chunks(text, size)), "rocm", "repo", None)


VERSIONS = st.from_regex(
    r"([12]:)?[1-9][0-9]?(\.[1-9][0-9]?){0,2}(~rc1)?-[1-9](~2[024]\.04)?", fullmatch=True
)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "a-dev", "a6.2.0"]), VERSIONS, st.sampled_from(["amd64", "all", "i386"])
        ),
        unique_by=lambda row: row[:2],
    ),
    st.randoms(),
    st.sampled_from(["\n\n", "\n\n\n", "\n \t\n"]),
    st.sampled_from([("", "\n"), ("\ufeff", "\r\n")]),
    st.integers(1, 500),
)
def test_a_name_gives_its_amd64_packages_in_dpkgs_order(rows, random, gap, style, chunk_size):
    text = gap.join("\n".join(random.sample(stanza(*row), 7)) for row in rows)

    index = index_of(((style[0] if text else "") + text.replace("\n", style[1])).encode(), chunk_size)

    versions = [version for name, version, architecture in rows if name == "a" and architecture != "i386"]
    assert [(each.version, each.size) for each in index.versions("a")] == [
        (version, 7) for version in sorted(versions, key=Version, reverse=True)
    ]
    assert index.versions("b") == []


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("pool/", "../", "leaves the repository"),
        ("SHA256", "MD5sum", "lacks the field 'sha256'"),
        ("Size: 7", "Size: -7", "not a size"),
        ("Package: a", "Name: a", "has no name"),
    ],
)
def test_an_unusable_stanza_is_refused(old, new, words):
    with pytest.raises(FormatError, match=words):
        index_of("\n".join(stanza()).replace(old, new).encode()).versions("a")


@given(st.data())
def test_damaged_indexes_raise_nothing_but_our_error(stand_in, data):
    def damage(text):
        start = data.draw(st.integers(0, len(text)))
        return text[:start] + data.draw(st.binary(max_size=5)) + text[start + data.draw(st.integers(0, 40)) :]

    with contextlib.suppress(FormatError):
        release = (stand_in / "amd/rocm/apt/6.2/dists/jammy/Release").read_bytes()
        assert all(file.checksum.startswith("sha256:") for file in parse_release(damage(release), "repo"))
    with contextlib.suppress(FormatError):
        packages = index_of(damage("\n".join(stanza()).encode())).versions("a")
        assert all(package.path.startswith("repo/") for package in packages)


def test_release_gives_each_form_of_the_list_and_never_a_weak_checksum():
    lines = [
        f" {SUM} 1 {folder}/binary-amd64/Packages{suffix}"
        for folder, suffix in (("main", ""), ("main", ".xz"), ("proprietary", ".gz"))
    ]

    files = parse_release("\n".join(["SHA256:", *lines]).encode(), "d")

    assert [file.path for file in files] == [
        "d/main/binary-amd64/Packages.xz",
        "d/main/binary-amd64/Packages",
    ]
    with pytest.raises(FormatError, match="no SHA256"):
        parse_release("\n".join(["SHA1:", *lines]).encode(), "d")


@pytest.mark.parametrize("answer", [(404, b""), (200, b"stale")])
def test_the_plain_list_stands_in_for_a_packed_one_that_lags(server, answer):
    server.intercept = lambda handler: handler.path.endswith("Packages.gz") and reply(handler, *answer)

    assert rocmbundle.fetch(rocm="6.2", distro="jammy", component="headers").find("hsa/hsa.h")


@pytest.mark.parametrize("is_signed", [True, False])
def test_a_signed_release_stands_in_for_an_inrelease_that_lags(cli, stand_in, tmp_path, is_signed):
    shutil.copytree(stand_in / "amd/rocm/apt/6.2", tmp_path / "rocm/apt/6.2")
    suite = tmp_path / "rocm/apt/6.2/dists/jammy"
    release = (suite / "Release").read_text()
    (suite / "InRelease").write_bytes(signing.clearsign(re.sub("[0-9a-f]{64}", SUM, release)))
    if is_signed:
        (suite / "Release.gpg").write_bytes(signing.sign_header(release.encode()))

    outcome = cli(
        "fetch", "--rocm", "6.2", "--distro", "jammy", "--component", "headers", "--mirror", tmp_path
    )

    assert (outcome.status, "wrong checksum" in outcome.err) == ((0, False) if is_signed else (1, True))


@needs_shared_data
@pytest.mark.parametrize("release", ["6.2", "6.2.2", "6.3.1"])
def test_amds_real_indexes_read_as_python_debian_reads_them(release):
    text = (SHARED_DATA / f"apt-{release}-focal.Packages").read_bytes()
    index = index_of(text, 4099)
    stanzas = list(Packages.iter_paragraphs(text, use_apt_pkg=False))

    assert len(stanzas) > 300
    for each in stanzas:
        found = [(p.version, p.path, p.size, p.checksum) for p in index.versions(each["Package"])]
        assert (
            each["Version"],
            f"repo/{each['Filename']}",
            int(each["Size"]),
            f"sha256:{each['SHA256']}",
        ) in found

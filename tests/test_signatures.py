"""Refusing a genuine package is as bad as accepting a forged one."""

import contextlib
import json
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnupg import Keyring
from helpers import SHARED_DATA, mirror_of, needs_programs, needs_shared_data, package_named, snapshot
from rocmbundle.model import sources
from rocmbundle.repo.pgp import Signed, parse_keys
from rocmbundle.repo.streams import FormatError
from standin import layout, signing, tiny
from standin.apt import write_apt
from standin.repository import primary_xml, record, write_index
from standin.server import serve

pytestmark = needs_programs("gpg")

HEADERS = ["fetch", "--rocm", "6.2", "--component", "headers"]
JAMMY = [*HEADERS, "--distro", "jammy"]


@pytest.fixture(scope="session")
def keys():
    # The path of pytest's folder may be too long for the agent's socket.
    with tempfile.TemporaryDirectory() as home, contextlib.closing(Keyring(home)) as ring:
        amd = ring.new_key("amd", "cert,sign", "8y", year=2016, digest="SHA1")
        ring.add_subkey(amd, "encrypt", "2y", year=2016)
        amd_with_sha1 = ring.export(amd)
        ring.run("--quick-set-expire", amd, "3y", year=2022)
        alma_old = ring.new_key("alma-old", "cert", "3y", year=2021)
        alma_subkey = ring.add_subkey(alma_old, "sign", "3y", year=2021, digest="SHA1")
        yield SimpleNamespace(
            ring=ring,
            amd=amd,
            amd_with_sha1=amd_with_sha1,
            alma_old=alma_old,
            alma_subkey=alma_subkey,
            alma_new=ring.new_key("alma-new", "cert,sign", "never", year=2021),
            stranger=ring.new_key("stranger", "cert,sign", "never", year=2016),
        )


@pytest.fixture
def pinned(keys, monkeypatch):
    """Pin the test's keys in place of the real ones, and trust no other."""
    parse = sources._parse_server
    prints = {"rocm": {keys.amd}, "os": {keys.alma_old, keys.alma_new}}
    monkeypatch.setattr(
        sources,
        "_parse_server",
        lambda table, name, option: parse({**table, "fingerprints": prints[name]}, name, option),
    )
    del os.environ["ROCMBUNDLE_KEY"]
    for cached in (sources.generations, sources.system):
        cached.cache_clear()
    yield
    for cached in (sources.generations, sources.system):
        cached.cache_clear()


def header_packages(**changes):
    return [replace(rpm, **changes) for rpm in tiny.rocm_packages("6.2.0") if rpm.name.endswith("-devel")]


def amd_mirror(keys, sign=None, clearsign=None, key_file=None):
    """With the header packages as el8 RPMs and as jammy debs."""
    folder = Path(os.environ["ROCMBUNDLE_CACHE"]).with_name("amd")
    mirror_of(header_packages(sign=sign or keys.ring.signer(keys.amd, year=2020)), folder)
    clearsign = clearsign or keys.ring.signer(keys.amd, year=2020, mode="--clearsign")
    write_apt(folder / "rocm/apt/6.2", "jammy", header_packages(), clearsign=clearsign)
    (folder / "rocm/rocm.gpg.key").write_bytes(key_file or keys.ring.export(keys.amd))
    os.environ["ROCMBUNDLE_MIRROR"] = str(folder)
    return folder


def is_checked():
    return json.loads(Path("third_party/rocm/bundle.json").read_bytes())["signatures_checked"]


def assert_refused(outcome, words):
    assert outcome.status == 1
    assert words in outcome.err.partition("error: ")[2]
    assert snapshot(Path()) == {}


@pytest.mark.parametrize("command", [HEADERS, JAMMY], ids=["rpm", "deb"])
@pytest.mark.parametrize("digest", ["SHA1", "SHA256", "SHA512"])
def test_a_lapsed_key_that_was_signed_again_after_its_packages_is_accepted(
    cli, keys, pinned, command, digest
):
    signers = (
        keys.ring.signer(keys.amd, year=2020, digest=digest, mode=mode) for mode in ("-b", "--clearsign")
    )
    amd_mirror(keys, *signers)

    assert cli(*command).status == 0
    assert is_checked()


@pytest.mark.parametrize("form", ["older", "binary", "as Windows saves it", "indented in a page of text"])
def test_any_copy_of_the_pinned_key_serves(cli, keys, pinned, form):
    armored = keys.ring.export(keys.amd)
    forms = {
        "older": keys.amd_with_sha1,
        "binary": keys.ring.export(keys.amd, armor=False),
        "as Windows saves it": b"\xef\xbb\xbf" + armored.replace(b"\n", b"\r\n"),
        "indented in a page of text": b"Our key:\n" + armored.replace(b"\n", b" \n  ") + b"Enjoy.",
    }
    amd_mirror(keys, key_file=forms[form])

    assert cli(*HEADERS).status == 0


@pytest.mark.parametrize("blocks", [1, 2])
def test_both_of_almalinuxs_keys_serve_the_expired_one_through_its_subkey(
    cli, keys, pinned, tmp_path, blocks
):
    packages = tiny.system_packages()
    for name, rpm in packages.items():
        rpm.sign = keys.ring.signer(keys.alma_subkey if name == "xz-libs" else keys.alma_new, year=2022)
    wanted = {name: packages[name] for name in ("libxml2", "libzstd", "xz-libs")}
    layout.write_almalinux(tmp_path / "alma", wanted)
    both = (keys.alma_new, keys.alma_old)
    key_file = keys.ring.export(*both) if blocks == 1 else b"".join(map(keys.ring.export, both))
    (tmp_path / "alma/RPM-GPG-KEY-AlmaLinux-8").write_bytes(key_file)

    options = ["--component", "lld", "--os-mirror", tmp_path / "alma", "--key", signing.public_key()]
    assert cli("lock", *options).status == 0
    assert all(key in Path("rocmbundle.lock").read_text() for key in both)


def test_the_published_key_is_asked_for_once_and_only_when_needed(cli, keys, pinned, tmp_path):
    (tmp_path / "amd.asc").write_bytes(keys.ring.export(keys.amd))
    with serve(amd_mirror(keys)) as server:
        assert cli(*JAMMY, "--mirror", server.url, "--key", tmp_path / "amd.asc").status == 0
        assert "/rocm/rocm.gpg.key" not in server.requests
        assert cli(*HEADERS, "--mirror", server.url).status == 0
        assert cli(*HEADERS, "--mirror", server.url, "--force").status == 0
        assert server.requests.count("/rocm/rocm.gpg.key") == 1


@pytest.mark.parametrize("command", [HEADERS, JAMMY], ids=["rpm", "deb"])
@pytest.mark.parametrize("published", ["the pinned key", "both", "only its own", "nothing"])
def test_an_unknown_key_is_refused_until_it_is_given(cli, keys, pinned, tmp_path, command, published):
    own, amd = keys.ring.export(keys.stranger), keys.ring.export(keys.amd)
    signers = (keys.ring.signer(keys.stranger, year=2020, mode=mode) for mode in ("-b", "--clearsign"))
    mirror = amd_mirror(keys, *signers, key_file={"both": amd + own, "only its own": own}.get(published))
    if published == "nothing":
        (mirror / "rocm/rocm.gpg.key").unlink()
    (tmp_path / "own key.asc").write_bytes(own)

    assert_refused(cli(*command), f"unknown or revoked: {keys.stranger}")
    assert cli(*command, "--key", tmp_path / "own key.asc").status == 0
    shutil.rmtree("third_party")
    assert_refused(cli(*command), keys.stranger)  # though the cache now has the files


def test_the_key_of_one_server_does_not_vouch_for_the_other(cli, keys, pinned):
    both = keys.ring.export(keys.amd, keys.alma_new)
    amd_mirror(keys, keys.ring.signer(keys.alma_new, year=2022), key_file=both)

    assert_refused(cli(*HEADERS), keys.alma_new)


def test_a_subkey_that_a_mirror_appends_to_the_pinned_key_cannot_sign(cli, keys, pinned):
    other = keys.ring.export(keys.alma_old, armor=False)
    subkey_packets = other[other.index(b"\xb9\x01\x0d\x04") :]
    grafted = keys.ring.export(keys.amd, armor=False) + subkey_packets
    amd_mirror(keys, keys.ring.signer(keys.alma_subkey, year=2022), key_file=grafted)

    assert [key.fingerprint for key in parse_keys(grafted)] == [keys.amd]
    assert_refused(cli(*HEADERS), keys.alma_subkey)


def sign_then_revoke(keys, name, folder, subkey):
    key = keys.ring.new_key(f"{name}-{subkey}", "cert", "never", year=2016)
    amd_mirror(keys, keys.ring.signer(keys.ring.add_subkey(key, "sign", "never", year=2016), year=2020))
    (folder / "before.asc").write_bytes(keys.ring.export(key))
    keys.ring.revoke(key, subkey=subkey)
    (folder / "after.asc").write_bytes(keys.ring.run("--export", key))


@pytest.mark.parametrize("subkey", [False, True])
def test_a_revoked_key_is_refused(cli, keys, tmp_path, subkey):
    sign_then_revoke(keys, "revoked", tmp_path, subkey)

    assert_refused(cli(*HEADERS, "--key", tmp_path / "after.asc"), "unknown or revoked")
    assert cli(*HEADERS, "--key", tmp_path / "before.asc").status == 0


@pytest.mark.parametrize("subkey", [False, True])
def test_a_revocation_counts_though_another_copy_of_the_key_lacks_it(cli, keys, tmp_path, subkey):
    sign_then_revoke(keys, "two-copies", tmp_path, subkey)

    outcome = cli(*HEADERS, "--key", tmp_path / "before.asc", "--key", tmp_path / "after.asc")

    assert_refused(outcome, "unknown or revoked")


def test_an_inrelease_that_is_not_utf_8_is_refused(keys):
    document = keys.ring.signer(keys.amd, year=2020, mode="--clearsign")(b"Label: caf\xe9\n")

    with pytest.raises(FormatError, match="UTF-8"):
        Signed.inline(document)


def test_a_signature_over_md5_or_over_other_bytes_is_refused(cli, keys, pinned):
    genuine = keys.ring.signer(keys.amd, year=2020)

    for sign in (keys.ring.signer(keys.amd, year=2020, digest="MD5"), lambda header: genuine(header + b"x")):
        amd_mirror(keys, sign)
        assert_refused(cli(*HEADERS), "does not match its signature")


def forge(folder, rpms, edit):
    """As a mirror would that can rewrite the index, but cannot sign."""
    records = []
    for rpm in rpms:
        data = edit(rpm.to_bytes())
        (folder / "rocm/el8/6.2/main").mkdir(parents=True, exist_ok=True)
        (folder / "rocm/el8/6.2/main" / rpm.file_name).write_bytes(data)
        records.append(record(rpm, rpm.file_name, data))
    write_index(folder / "rocm/el8/6.2/main", primary_xml(records), "")
    return folder


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"int probe_hsa", b"int probe_bad", "hsa.h is not the one that its header lists"),
        (b"NOASSERTION", b"NOASSERTI0N", "does not match its signature"),
    ],
)
def test_a_changed_payload_or_header_is_refused_though_the_index_agrees(cli, tmp_path, old, new, words):
    mirror = forge(tmp_path / "m", header_packages(compression="NONE"), lambda data: data.replace(old, new))

    assert_refused(cli(*HEADERS, "--mirror", mirror), words)


def test_one_signed_package_cannot_pass_for_another(cli, tmp_path):
    rpms = header_packages()
    other = replace(package_named(rpms, "hip-devel"), name="hip-devel-asan").to_bytes()
    mirror = forge(tmp_path / "m", rpms, lambda data: other if b"hip-devel\0" in data else data)

    assert_refused(cli(*HEADERS, "--mirror", mirror), "is signed as hip-devel-asan")


def test_nor_can_it_when_the_cache_has_its_bytes(cli, tmp_path):
    rpms = header_packages()
    packed = {rpm.name: rpm.to_bytes() for rpm in rpms}
    honest = forge(
        tmp_path / "a", rpms, lambda data: packed["hip-devel" if b"hip-devel\0" in data else "hsa-rocr-devel"]
    )
    assert cli(*HEADERS, "--mirror", honest, "--dest", tmp_path / "first").status == 0
    mirror = forge(tmp_path / "b", rpms, lambda data: packed["hip-devel"])

    assert_refused(cli(*HEADERS, "--mirror", mirror), "is signed as hip-devel")


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        ("InRelease", lambda text: text.replace(b"a stand-in", b"a forgery"), "does not match its signature"),
        ("main/binary-amd64/Packages*", lambda text: text[:-1] + b"x", "wrong checksum"),
        ("../../pool/main/h/*/*.deb", lambda text: text.replace(b"2.0\n", b"2.1\n"), "wrong checksum"),
    ],
)
def test_each_link_from_inrelease_to_a_deb_is_checked(cli, keys, pinned, name, edit, words):
    for path in (amd_mirror(keys) / "rocm/apt/6.2/dists/jammy").glob(name):
        path.write_bytes(edit(path.read_bytes()))

    assert_refused(cli(*JAMMY), words)


def test_text_around_the_signed_part_of_inrelease_is_refused(keys):
    document = keys.ring.signer(keys.amd, year=2020, mode="--clearsign")("Suite: jammy\n- dashed\n")

    assert Signed.inline(document + b"\r\n\n").content == b"Suite: jammy\r\n- dashed"
    for forged in (b"Suite: forged\n" + document, document + b"Suite: forged\n"):
        with pytest.raises(FormatError):
            Signed.inline(forged)


def test_release_with_a_detached_signature_stands_in_for_inrelease(cli, keys, pinned):
    suite = amd_mirror(keys) / "rocm/apt/6.2/dists/jammy"
    (suite / "InRelease").unlink()

    assert_refused(cli(*JAMMY), "Release is not signed")
    sign = keys.ring.signer(keys.amd, year=2020, mode="-ab")
    (suite / "Release.gpg").write_bytes(sign((suite / "Release").read_bytes()))
    assert cli(*JAMMY).status == 0


@pytest.mark.parametrize("command", [HEADERS, JAMMY], ids=["rpm", "deb"])
def test_only_no_signatures_takes_what_is_unsigned_and_leaves_no_trust_behind(cli, tmp_path, command):
    mirror = mirror_of(header_packages(sign=None), tmp_path / "m")
    write_apt(mirror / "rocm/apt/6.2", "jammy", header_packages())
    (mirror / "rocm/apt/6.2/dists/jammy/InRelease").unlink()
    command = [*command, "--mirror", mirror]

    assert_refused(cli(*command), "is not signed")
    outcome = cli(*command, "--no-signatures")
    assert (outcome.status, is_checked()) == (0, False)
    assert "warning: Signatures are not checked" in outcome.err
    assert "is not signed" in cli(*command).err  # neither the bundle nor the cache passes for checked
    assert cli(*command, "--offline", "--mirror", "http://127.0.0.1:1").status == 1


def test_checksums_are_still_checked_without_signatures(cli, tmp_path):
    mirror = mirror_of(header_packages(sign=None), tmp_path / "m")
    for path in mirror.rglob("*.rpm"):
        path.write_bytes(path.read_bytes().replace(b"NOASSERTION", b"NOASSERTI0N"))

    assert_refused(cli(*HEADERS, "--mirror", mirror, "--no-signatures"), "wrong checksum")


@needs_shared_data
def test_amds_real_key_is_the_pinned_one_and_its_encryption_subkey_signs_nothing():
    (key,) = parse_keys((SHARED_DATA / "rocm.gpg.key").read_bytes())

    assert {key.fingerprint} == sources.generation_of(sources.newest_release()).server.fingerprints
    assert [signer.fingerprint.upper() for signer in key.signers] == [key.fingerprint]


@settings(max_examples=300)
@given(st.data())
def test_damaged_keys_and_signatures_raise_only_our_error_and_never_pass_other_bytes(keys, data):
    def damage(text):
        start = data.draw(st.integers(0, len(text)))
        return text[:start] + data.draw(st.binary(max_size=3)) + text[start + data.draw(st.integers(0, 3)) :]

    if not hasattr(keys, "samples"):
        signers = (keys.ring.signer(keys.alma_subkey, year=2022, mode=mode) for mode in ("-b", "--clearsign"))
        keys.samples = keys.ring.export(keys.alma_old, armor=False), *(sign("text") for sign in signers)
    key_file, detached, inline = keys.samples
    (key,) = parse_keys(key_file)

    assert Signed.detached(b"text", [detached]).is_signed_by(key)
    with contextlib.suppress(FormatError):
        assert not any(map(Signed.detached(b"other", [detached]).is_signed_by, parse_keys(damage(key_file))))
    with contextlib.suppress(FormatError):
        signed = Signed.detached(b"other", [damage(detached)])
        assert not signed.is_signed_by(key)
        signed.claims(key)
    with contextlib.suppress(FormatError):
        signed = Signed.inline(damage(inline))
        assert not signed.is_signed_by(key) or signed.content == b"text"

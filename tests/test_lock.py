"""rocmbundle.lock. Users keep locks, so the text of each format below must open for good."""

import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

import rocmbundle
from helpers import LOADING_INIT, library_calling, make_wheel, members_of, mirror_of, package_named, snapshot
from rocmbundle.model.errors import LockError
from rocmbundle.model.lock import Lock
from standin import layout, tiny
from standin.apt import write_apt

LOCK = Path("rocmbundle.lock")
FORMAT_1 = f"""# Written by `rocmbundle lock`. Commit it.
format = 1
release = "6.2.0"
distro = "el8"
os_libs = "repo"
components = ["hsa"]

[[packages]]
repository = "os"
name = "numactl-libs"
version = "2.0.16-4.el8"
path = "8/BaseOS/x86_64/os/Packages/numactl-libs-2.0.16-4.el8.x86_64.rpm"
size = 37000
checksum = "sha256:{"0" * 64}"
signed_by = "BC5EDDCADF502C077F1582882AE81E8ACED7258B"
sonames = ["libnuma.so.1"]

[[packages]]
repository = "rocm"
name = "hsa-rocr"
version = "1.14.0.60200-66.el8"
path = "rocm/el8/6.2/main/hsa-rocr-1.14.0.60200-66.el8.x86_64.rpm"
size = 900000
checksum = "sha256:{"1" * 64}"

[[host_files]]
path = "lib/libelf.so.1"
checksum = "sha256:{"2" * 64}"
"""


def read(text):
    LOCK.write_text(text, encoding="utf-8", newline="")
    return Lock.read(LOCK)


@pytest.fixture
def publish(tmp_path):
    """Publish 6.2 for el8 and jammy in a mirror of the test's own, with this text in a header."""

    def publish(text, **changes):
        rpms = [replace(rpm, **changes) for rpm in tiny.rocm_packages("6.2.0")]
        package_named(rpms, "hsa-rocr-devel").members["opt/rocm-6.2.0/include/hsa/hsa.h"] = text
        shutil.rmtree(tmp_path / "m", ignore_errors=True)
        os.environ["ROCMBUNDLE_MIRROR"] = str(mirror_of(rpms, tmp_path / "m"))
        write_apt(tmp_path / "m/rocm/apt/6.2", "jammy", rpms)

    return publish


@pytest.mark.parametrize("text", [FORMAT_1, "\ufeff" + FORMAT_1.replace("\n", " \r\n")])
def test_format_1_opens_whole(text):
    assert read(text).to_toml().decode() == FORMAT_1


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format = 1", "format = 2", "from a newer rocmbundle"),
        ("format = 1", "<<<<<<< HEAD", "is damaged"),
        ('"rocm/el8', '"../el8', "leaves the repository"),
        ("sha256:1", "md5:1", "not a checksum of a supported kind"),
        ("900000", "9" * 400, "out of range"),
        ('["hsa"]', '["hsb"]', "unknown component"),
        ('"el8"', '"el6"', "no el6 build"),
        ('["hsa"]', "[" * 100_000, "is damaged"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_lock_is_refused(cli, old, new, words):
    LOCK.write_text(FORMAT_1.replace(old, new))

    outcome = cli("fetch")

    assert outcome.status == 1
    assert words in outcome.err


@settings(max_examples=200)
@given(
    st.sampled_from(FORMAT_1.splitlines()),
    st.sampled_from(["true", "-5", '""', '"é\\"x"', "[]", "[[]]", "{}"]),
)
def test_any_wrong_value_is_refused_or_survives_a_round_trip(line, value):
    with contextlib.suppress(LockError):
        lock = read(FORMAT_1.replace(line, f"{line.partition(' = ')[0]} = {value}", 1))
        assert read(lock.to_toml().decode()).to_toml() == lock.to_toml()


def test_a_lock_is_sorted_and_the_same_from_any_mirror(cli, server, stand_in, project, tmp_path):
    with_password = server.url.replace("//", "//me:hunter2@") + "/amd"
    assert cli("lock", "--rocm", "6.2", "--mirror", with_password).out == f"{project / LOCK}\n"
    text = LOCK.read_text()
    shutil.rmtree(tmp_path / "cache")
    LOCK.unlink()

    assert rocmbundle.lock(rocm="6.2.0", mirror=stand_in / "amd").read_text() == text
    assert os.listdir() == [LOCK.name]
    packages = tomli.loads(text)["packages"]
    assert packages == sorted(packages, key=lambda each: (each["repository"], each["name"]))
    assert [each["sonames"] for each in packages if each["name"] == "libdrm"] == [
        ["libdrm.so.2", "libdrm_amdgpu.so.1"]
    ]
    for each in packages:
        assert (stand_in / {"rocm": "amd", "os": "almalinux"}[each["repository"]] / each["path"]).is_file()


@pytest.mark.parametrize(
    "options",
    [
        {"rocm": "6.2", "component": "compiler"},
        {"rocm": "6.2", "distro": "noble", "os_libs": "repo"},
        {"rocm": "10.2", "distro": "noble"},
    ],
    ids=str,
)
def test_a_locked_fetch_reads_no_index_and_gives_the_same_bytes(server, tmp_path, installed, options):
    unlocked = snapshot(rocmbundle.fetch(dest="a", **options).path)
    rocmbundle.lock(**options)
    shutil.rmtree(tmp_path / "cache")
    os.environ["LD_LIBRARY_PATH"] = str(installed / "usr/lib64")
    server.requests.clear()

    assert snapshot(rocmbundle.fetch(dest="b", locked=True).path) == unlocked
    assert {Path(path).suffix for path in server.requests} <= {".rpm", ".deb"}


def test_a_newer_system_package_reaches_a_bundle_only_through_locking_again(cli, tmp_path):
    packages = tiny.system_packages()
    layout.write_almalinux(tmp_path / "alma", packages)
    os.environ["ROCMBUNDLE_OS_MIRROR"] = str(tmp_path / "alma")
    cli("lock", "--rocm", "6.2")
    before = snapshot(rocmbundle.fetch().path)
    packages["libdrm"].version = "2.4.999"
    packages["libdrm"].members["usr/share/libdrm/amdgpu.ids"] = b"newer"
    layout.write_almalinux(tmp_path / "alma", packages)
    shutil.rmtree(tmp_path / "cache")

    assert snapshot(rocmbundle.fetch(force=True).path) == before
    assert "already holds" in cli("fetch", "--locked").err
    assert "libdrm: 2.4.115-10.el8 -> 2.4.999-10.el8" in cli("lock").err
    assert (rocmbundle.fetch().path / "share/libdrm/amdgpu.ids").read_bytes() == b"newer"


@pytest.mark.parametrize("distro", ["el8", "jammy"])
@pytest.mark.parametrize(
    ("changes", "words"),
    [({}, "has been re-published with other bytes"), ({"release": "67"}, "no longer in the index")],
)
def test_a_republished_file_is_called_that_with_the_command_to_lock_again(
    cli, publish, tmp_path, distro, changes, words
):
    publish(b"first")
    cli("lock", "--rocm", "6.2", "--distro", distro, "--component", "headers")
    assert cli("lock", "--check").status == 0
    publish(b"second", **changes)
    assert cli("fetch", "--locked").status == 0, "the cache still has the locked bytes"
    shutil.rmtree(tmp_path / "cache")
    before = snapshot(Path())

    for command in (
        ["fetch", "--force"],
        ["fetch", "--force", "--locked"],
        ["lock", "--check"],
        ["lock", "--locked"],
    ):
        outcome = cli(*command)
        assert outcome.status == 1
        assert words in outcome.err
        assert "Run `rocmbundle lock`" in outcome.err
    assert snapshot(Path()) == before
    assert cli("lock").status == cli("lock", "--check").status == 0
    assert rocmbundle.fetch(locked=True).header("hsa/hsa.h").read_bytes() == b"second"


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (["--rocm", "7.2.4"], "it is for --rocm 6.2.0, not 7.2.4"),
        (["--distro", "jammy"], "it is for --distro el8, not jammy"),
        (["--os-libs", "host"], "it is for --os-libs repo, not host"),
        (["--component", "device-libs"], "it is for --component headers, not device-libs"),
    ],
)
def test_other_settings_make_a_lock_stale(cli, option, words):
    cli("lock", "--rocm", "6.2", "--component", "headers")
    text = LOCK.read_text()

    for command, status in (
        (["lock", "--check", "--offline"], 1),
        (["fetch", "--locked"], 1),
        (["fetch"], 0),
    ):
        outcome = cli(*command, *option)
        assert (outcome.status, words in outcome.err) == (status, True)
    assert LOCK.read_text() == text


def test_a_lock_serves_fewer_components_and_locked_in_the_table_still_lets_one_lock(cli):
    Path("pyproject.toml").write_text('[tool.rocmbundle]\nrocm = "6.2"\nlocked = true\n')

    for command in (["fetch"], ["lock", "--check"]):
        assert "rocmbundle.lock does not exist. Run `rocmbundle lock`" in cli(*command).err
    assert cli("lock").status == 0
    assert rocmbundle.fetch(component="lld").find("amdhip64") is None


@pytest.mark.parametrize("name", ["comgr", "numactl-libs"])
def test_a_package_that_the_lock_lacks_is_not_taken_from_the_index(cli, name):
    cli("lock", "--rocm", "6.2")
    lock = Lock.read(LOCK)
    LOCK.write_bytes(replace(lock, packages=[each for each in lock.packages if each.name != name]).to_toml())

    assert "error: rocmbundle.lock lacks" in cli("fetch").err


def test_other_host_libraries_fail_a_locked_fetch(cli, installed, tmp_path):
    shutil.copytree(installed / "usr", tmp_path / "usr", symlinks=True)
    os.environ["LD_LIBRARY_PATH"] = str(tmp_path / "usr/lib64")
    assert "files come from this machine" in cli("lock", "--rocm", "6.2", "--distro", "jammy").err
    assert cli("fetch", "--locked").status == 0
    assert "already holds" in cli("fetch", "--locked").err
    with open(tmp_path / "usr/lib64/libnuma.so.1", "ab") as library:
        library.write(b"patched")

    outcome = cli("fetch", "--locked", "--force")

    assert (outcome.status, "lib/libnuma.so.1" in outcome.err) == (1, True)
    assert cli("fetch", "--force").status == 0
    assert cli("fetch", "--locked").status == 1, "that bundle is not the lock's"


def test_a_host_file_that_is_gone_fails_a_locked_fetch(cli, installed, tmp_path):
    shutil.copytree(installed / "usr", tmp_path / "usr", symlinks=True)
    os.environ["LD_LIBRARY_PATH"] = str(tmp_path / "usr/lib64")
    cli("lock", "--rocm", "6.2", "--distro", "jammy")
    (tmp_path / "usr/share/libdrm/amdgpu.ids").unlink()
    assert cli("fetch").status == 0

    outcome = cli("fetch", "--locked")

    assert (outcome.status, "share/libdrm/amdgpu.ids" in outcome.err) == (1, True)


def test_the_command_in_the_error_makes_a_lock_that_covers_both(cli):
    cli("lock", "--rocm", "6.2", "--component", "headers")
    command = cli("fetch", "--locked", "--component", "lld").err.split("`")[1].split()

    assert "rocm-llvm: added" in cli(*command[1:]).err
    assert cli("fetch", "--locked", "--component", "lld,headers").status == 0
    assert "rocm-llvm: removed" in cli("lock", "--component", "headers").err


def test_a_choice_of_system_libraries_outlasts_a_change_of_distro(cli):
    cli("lock", "--rocm", "6.2", "--component", "lld", "--distro", "jammy", "--os-libs", "repo")
    cli("lock", "--distro", "noble")

    assert Lock.read(LOCK).recipe.os_libs == "repo"


def test_a_lock_is_checked_in_the_folder_that_it_was_made_from(cli, tmp_path):
    os.environ["ROCMBUNDLE_MIRROR"] = str(tmp_path / "m")
    mirror_of(tiny.rocm_packages("6.2.0"), tmp_path / "m", "rocm/rhel8/6.2/main")
    cli("lock", "--rocm", "6.2", "--component", "headers")
    mirror_of(tiny.rocm_packages("6.2.0"), tmp_path / "m")

    assert cli("lock", "--check").status == 0


def test_debs_that_were_locked_unchecked_or_with_another_key_need_that_said_again(cli):
    debs = ["--rocm", "6.2", "--distro", "jammy", "--component", "headers"]
    cli("lock", *debs, "--no-signatures")
    assert "was taken with --no-signatures" in cli("fetch").err
    assert cli("lock", "--check").status == 1
    assert cli("fetch", "--no-signatures").status == cli("lock").status == 0

    del os.environ["ROCMBUNDLE_KEY"]
    assert "signed by a key that is unknown or revoked" in cli("fetch").err


def test_vendor_takes_only_the_locks_packages(cli, installed, publish, tmp_path):
    library = library_calling(installed / "opt/rocm-6.2.0/lib/libamdhip64.so.6")
    wheel = make_wheel(tmp_path / "dist", {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": library})
    publish(b"before the lock")
    rocmbundle.fetch(rocm="6.2")
    publish(b"locked")
    rocmbundle.lock(rocm="6.2")
    os.environ["ROCM_PATH"] = str(installed / "opt/rocm-6.2.0")

    def vendored():
        outcome = cli("vendor", wheel, "--locked", "--component", "headers")
        return outcome.err, members_of(outcome.out.strip())["demo/third_party/rocm/include/hsa/hsa.h"]

    log, header = vendored()
    assert (log.count("is not a bundle of the packages in rocmbundle.lock"), header) == (2, b"locked")
    rocmbundle.fetch()
    log, header = vendored()
    assert ("Taking ROCm 6.2.0 from" in log, header) == (True, b"locked")
    rocmbundle.lock(component="lld")
    assert "it is for --component lld, not hip" in cli("vendor", wheel, "--locked").err

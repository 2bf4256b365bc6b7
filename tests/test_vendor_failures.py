"""Bad input, and runs that fail or are stopped."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import rocmbundle
from helpers import (
    LOADING_INIT,
    ROCMBUNDLE,
    make_wheel,
    needs_namespaces,
    record_hash,
    run_until,
    snapshot,
)
from rocmbundle.elf import editor, placement
from rocmbundle.runtime.elf import layout

RECORD = "demo-1.0.dist-info/RECORD"


@pytest.mark.parametrize(
    ("extra", "details", "words"),
    [
        ({}, {"tamper": lambda m: m.update({"demo/__init__.py": b"x"})}, "demo/__init__.py has another hash"),
        ({}, {"tamper": lambda m: m.update({"demo/new.py": b""})}, "demo/new.py is not listed"),
        ({}, {"tamper": lambda m: m.pop("demo/_ext.so")}, "demo/_ext.so is missing"),
        ({}, {"tamper": lambda m: m.update({RECORD: b"demo/_ext.so,,"})}, "demo/_ext.so has no hash"),
        ({}, {"tamper": lambda m: m.pop(RECORD)}, f"it lacks {RECORD}"),
        ({}, {"tag": "cp311-cp311-win_amd64"}, "is for win_amd64"),
        ({}, {"tag": "cp311-cp311-musllinux_1_2_x86_64"}, "is for musllinux_1_2_x86_64"),
        ({"../escape.py": b""}, {}, "would be installed outside it"),
        ({"other.dist-info/METADATA": b""}, {}, "2 .dist-info folders"),
        ({"demo/third_party/rocm/mine.txt": b""}, {}, "files of its own where ROCm would go"),
        (
            {"demo/__init__.py": b'"""unclosed'},
            {},
            "demo/__init__.py in demo-1.0-cp310-abi3-linux_x86_64.whl is not valid Python",
        ),
        ({"demo/cut.so": lambda elf: elf[:5000]}, {}, "demo/cut.so in demo-1.0"),
        ({"demo-1.0.data/data/lib/libtool.so": lambda elf: elf}, {}, "installs these outside site-packages"),
    ],
)
def test_an_unusable_wheel_gets_a_clear_error_and_no_output(
    cli, tmp_path, package, bundle, extra, details, words
):
    files = {name: data(package["demo/_ext.so"]) if callable(data) else data for name, data in extra.items()}

    outcome = cli("vendor", make_wheel(tmp_path, {**package, **files}, **details))

    assert outcome.status == 1
    assert words in outcome.err
    assert not Path("wheelhouse").exists()


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("demo-1.0.tar.gz", lambda data: data, "its name is not of the form"),
        (None, lambda data: b"<html>", "it is not a zip archive"),
        (None, lambda data: data[: len(data) // 2], "is cut short"),
        (None, lambda data: data[:400] + b"damage" + data[406:], "demo/_ext.so is damaged"),
        ("absent-1.0-py3-none-any.whl", None, "No such file"),
    ],
)
def test_a_file_that_is_not_a_wheel_is_called_that(cli, wheel, project, name, change, words):
    path = wheel.with_name(name or wheel.name)
    if change:
        path.write_bytes(change(wheel.read_bytes()))

    outcome = cli("vendor", path)

    assert outcome.status == 1
    assert words in outcome.err
    assert snapshot(project) == {}


def test_a_record_with_a_bom_crlf_and_another_algorithm_is_accepted(tmp_path, package, bundle):
    def resave(members):
        old, new = (f"{name}={record_hash(LOADING_INIT, name)}".encode() for name in ("sha256", "sha512"))
        members[RECORD] = b"\xef\xbb\xbf" + members[RECORD].replace(old, new).replace(b"\n", b"\r\n\r\n")

    odd = rocmbundle.vendor(make_wheel(tmp_path / "odd", package, tamper=resave), wheel_dir="a")

    assert odd.read_bytes() == rocmbundle.vendor(make_wheel(tmp_path, package), wheel_dir="b").read_bytes()


def test_an_unknown_package_gets_a_suggestion(cli, wheel):
    assert "Did you mean 'demo'?" in cli("vendor", wheel, "--package", "dmeo").err


def test_a_write_that_fails_leaves_no_file(wheel, bundle):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))

    run = subprocess.run(
        [ROCMBUNDLE, "vendor", wheel], preexec_fn=limit_file_size, capture_output=True, text=True
    )

    assert run.returncode == 1
    remedy = "Make room there, or choose another place. Temporary files go to $TMPDIR."
    assert run.stderr.endswith(f"error: cannot vendor {wheel}: File too large\n{remedy}\n")
    assert os.listdir("wheelhouse") == []


def test_an_input_is_never_overwritten(cli, wheel, bundle):
    namesake = wheel.rename(wheel.with_name(rocmbundle.vendor(wheel).name))
    before = snapshot(namesake.parent)

    assert "would overwrite" in cli("vendor", namesake, "-w", namesake.parent).err
    assert snapshot(namesake.parent) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_at_any_stage_leaves_no_wheel_or_a_whole_one(wheel, bundle, tmp_path, number):
    os.environ["TMPDIR"] = str(tmp_path)
    before, output = wheel.read_bytes(), rocmbundle.vendor(wheel)
    whole = snapshot(output.parent)
    outcomes = set()

    for change in range(int(run_until(number, -1, "vendor", wheel).stdout.split()[-1])):
        shutil.rmtree(output.parent)
        run = run_until(number, change, "vendor", wheel)
        assert (run.returncode, "Traceback" in run.stderr) == (-number, False), run.stderr
        left = snapshot(output.parent)
        if number == signal.SIGKILL:
            left.pop(f".{output.name}.partial", None)
        assert left in ({}, whole)
        outcomes.add(left == whole)
        assert snapshot(rocmbundle.vendor(wheel).parent) == whole
    assert (outcomes, wheel.read_bytes()) == ({False, True}, before)


@pytest.mark.parametrize("full", ["-w disk", "TMPDIR"])
@needs_namespaces
def test_a_full_disk_is_named_and_nothing_is_left(wheel, bundle, full):
    Path("disk").mkdir()
    command = 'TMPDIR=$PWD/disk "$0" vendor "$1"' if full == "TMPDIR" else f'"$0" vendor "$1" {full}'
    script = (
        f"mount -t tmpfs -o size=8k none disk || exit 9; {command}; echo $?; find disk wheelhouse -type f"
    )

    run = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, ROCMBUNDLE, wheel], capture_output=True, text=True
    )

    assert (run.stdout, "No space left on device" in run.stderr) == ("1\n", True)


def shifted(change):
    """A faulty editor, which packs the segment table after that change to each row."""
    pack = placement._pack_segments
    return placement, "_pack_segments", lambda segments: pack([change(each) for each in segments])


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (shifted(lambda s: s._replace(align=1 << 30) if s.flags & layout.PF_W else s), "is not aligned"),
        (shifted(lambda s: s._replace(memsz=1 << 20) if s.flags & layout.PF_X else s), "overlaps the next"),
        (shifted(lambda s: s._replace(flags=0) if s.flags & layout.PF_X else s), "a segment has moved"),
        (shifted(lambda s: s._replace(vaddr=0) if s.type == layout.PT_DYNAMIC else s), "table is not mapped"),
        ((editor, "_edit_version_needs", lambda *_: []), "needs symbol versions of lib"),
        ((editor._Strings, "offset_of", lambda *_: 1), "in place of ['"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_edit_that_does_not_read_back_stops_the_run(cli, wheel, monkeypatch, fault, words):
    monkeypatch.setattr(*fault)

    outcome = cli("vendor", wheel, "--rocm", "6.2")

    assert (outcome.status, Path("wheelhouse").exists()) == (1, False)
    assert words in outcome.err.partition("would not load once it is edited")[2]

"""What the commands show on a terminal of 80 columns and in a file, and when they cannot write there."""

import contextlib
import os
import pty
import re
import subprocess
from pathlib import Path

import pyte
import pytest

from helpers import ROCMBUNDLE, make_wheel

COMMANDS = ["fetch", "lock", "path", "env", "run", "vendor", "pack", "verify", "doctor", "list", "cache"]


def on_terminal(*arguments, **variables):
    """All that it has written."""
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", "80", "rows", "500"], stdin=theirs, check=True)
    environment = {**os.environ, "TERM": "xterm-256color", "LANG": "C.UTF-8", "COLUMNS": "", "NO_COLOR": ""}
    written = b""
    with (
        subprocess.Popen([ROCMBUNDLE, *arguments], stdout=theirs, stderr=theirs, env=environment | variables),
        open(ours, "rb", 0) as terminal,
    ):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that it has closed
            while True:
                written += terminal.read(4096)
    return written


def left_on_screen(written, columns=80):
    screen = pyte.Screen(columns, 500)
    pyte.ByteStream(screen).feed(written)
    return "\n".join(map(str.rstrip, screen.display)).strip()


def in_shell(line):
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    return subprocess.run(["bash", "-c", line, ROCMBUNDLE], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("attempt", range(4))
def test_bars_are_shown_and_leave_nothing_behind(server, attempt):
    written = on_terminal("fetch", "--rocm", "6.2")

    assert "━".encode() in written
    assert "━" not in left_on_screen(written)
    assert left_on_screen(written).count("Downloading") == len([*re.findall(b"Downloading", written)])


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_no_color_is_heeded(no_colour):
    written = on_terminal("fetch", "--rocm", "6.2", NO_COLOR=no_colour)

    assert bool(re.search(rb"\x1b\[[0-9;]*3[0-8][0-9;]*m", written)) == (not no_colour)


def test_a_log_gets_plain_lines():
    log = subprocess.run([ROCMBUNDLE, "fetch"], capture_output=True, check=True).stderr

    assert b"Downloading comgr-3.0.0.70204-93.el8.x86_64.rpm" in log
    assert log.isascii()
    assert not {*b"\x1b\r"} & {*log}


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} --help" for name in COMMANDS),
        "--help",
        "list",
        "doctor",
        "fetch --component nothing",
        "path hipcc",
        "vendor WHEEL --dry-run",
        "vendor WHEEL --max-size 1kB",
        "verify WHEEL",
    ],
)
def test_only_a_path_is_wider_than_the_terminal(command, package, bundle):
    wheel = make_wheel(Path("dist"), package)

    lines = left_on_screen(on_terminal(*command.replace("WHEEL", str(wheel)).split()), 500).splitlines()

    assert len(lines) > 1
    assert [line for line in lines if len(line) > 80 and " " in line.strip()] == []


@pytest.mark.parametrize("command", ["list", "env", "--version", "fetch --rocm 6.2"])
def test_a_full_disk_behind_stdout_is_a_clear_error(command, bundle):
    run = in_shell(f'"$0" {command} > /dev/full')

    assert run.returncode == 1
    assert "error: cannot write the result: No space left on device\nMake room" in run.stderr


def test_a_closed_stream_does_not_stop_the_work_or_reach_the_other(project):
    assert in_shell('"$0" fetch --rocm 6.2 2>&-').stdout == f"{project}/third_party/rocm\n"
    assert in_shell('"$0" path --explain 2>&-').stdout == f"{project}/third_party/rocm\n"
    assert in_shell('"$0" env >&-').returncode == 0


def test_a_current_folder_that_is_gone_is_named(wheel):
    run = in_shell(f'mkdir gone; cd gone; rmdir ../gone; "$0" vendor {wheel}')

    assert (run.returncode, "current folder may be gone" in run.stderr) == (1, True)


def test_a_wrong_option_points_to_the_help_of_its_command(cli):
    assert cli("fetch", "--rcom", "6.2").err.endswith("See `rocmbundle fetch --help`.\n")


@pytest.mark.parametrize(
    "command", ["lock --check --component compiler", "fetch --locked --component rocblas --gpu MI300X"]
)
def test_the_command_that_an_error_advises_cures_it(cli, command):
    cli("lock", "--rocm", "6.2")
    (advice,) = re.findall("`rocmbundle (.*)`", cli(*command.split()).err)

    assert cli(*advice.split()).status == cli(*command.split()).status == 0


def test_a_bundle_that_is_replaced_can_be_had_back(cli):
    cli("fetch", "--rocm", "6.2", "--component", "compiler")
    before = Path("third_party/rocm/bundle.json").read_bytes()

    (advice,) = re.findall("`rocmbundle (.*)`", cli("fetch").err)

    assert "--component that holds" in cli("path", "hipcc").err
    assert cli(*advice.split()).status == 0
    assert Path("third_party/rocm/bundle.json").read_bytes() == before

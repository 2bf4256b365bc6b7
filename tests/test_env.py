"""`rocmbundle env` and `rocmbundle run`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rocmbundle
from helpers import ROCMBUNDLE, needs_programs

SHOW = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]


def read_github(text):
    """As GitHub's runner documents it."""
    values, lines = {}, iter(text.split("\n")[:-1])
    for line in lines:
        name, equals, value = line.partition("=")
        if not equals:
            name, _, end = line.partition("<<")
            value = "\n".join(iter(lines.__next__, end))
        values[name] = value
    return values


@pytest.mark.parametrize(
    "name", ["plain", 'it\'s a $(touch pwned) `x` \\ "é"', "two\nEND\nX=lines", "\udcff"]
)
def test_every_format_and_run_give_the_same_values_whatever_the_path(tmp_path, name):
    root = rocmbundle.fetch(rocm="6.2", dest=tmp_path / name, component="compiler")
    os.environ["ROCM_PATH"] = root.folder

    def output(*command):
        return os.fsdecode(subprocess.check_output(command))

    values = json.loads(output(ROCMBUNDLE, "env", "--json"))

    assert values["TRITON_HIP_LLD_PATH"] == str(root.tool("ld.lld"))
    assert values["PATH"] == f"{root.folder}/bin:{os.environ['PATH']}"
    assert read_github(output(ROCMBUNDLE, "env", "--format", "github")) == values
    twice = 'eval "$("$0" env)" && eval "$("$0" env)" && exec "$@"'
    for command in (["sh", "-c", twice, ROCMBUNDLE], [ROCMBUNDLE, "run", "--"]):
        assert json.loads(output(*command, *SHOW)).items() >= values.items()
    assert os.listdir() == []


def test_a_plain_compiler_builds_a_program_that_runs_against_the_root():
    rocmbundle.fetch(rocm="6.2")
    program = "int probe_amdhip64(); int main() { return HIP_VERSION_MAJOR + probe_amdhip64(); }"
    Path("a.c").write_text(f"#include <hip/hip_runtime.h>\n{program}")

    run = subprocess.run(
        [ROCMBUNDLE, "run", "--rocm", "6.2", "--", "sh", "-c", "cc a.c -lamdhip64 && ./a.out"]
    )

    assert run.returncode == 7


@needs_programs("cmake")
def test_cmake_finds_the_root():
    root = rocmbundle.fetch(rocm="6.2")
    Path("CMakeLists.txt").write_text("project(a C)\nfind_library(HIP amdhip64)\nfile(WRITE found ${HIP})")

    subprocess.run([ROCMBUNDLE, "run", "cmake", "-Wno-dev", "-B", "build"], check=True)

    assert Path("found").read_text() == f"{root.folder}/lib/libamdhip64.so"


def test_a_conda_environment_does_not_go_on_the_library_path(cli):
    (rocmbundle.fetch(rocm="6.2").path / "conda-meta").mkdir()

    assert "LD_LIBRARY_PATH" not in cli("env").out


def test_failures_are_named(cli, tmp_path):
    assert (cli("env").out, cli("env").status, cli("run", "--", "true").status) == ("", 1, 1)
    os.environ["ROCM_PATH"] = rocmbundle.fetch(rocm="6.2", dest="a:b").folder
    assert "a colon ends an entry" in cli("env").err
    rocmbundle.fetch(rocm="6.2")
    assert cli("run").status == 2
    run = subprocess.run([ROCMBUNDLE, "run", "--", "no-such-program"], capture_output=True, text=True)
    assert (run.returncode, "cannot run no-such-program" in run.stderr) == (1, True)

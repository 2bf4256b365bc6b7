"""`rocmbundle verify` on tiny libraries. test_real_rocm.py has it on real ones."""

import json
import os
from pathlib import Path

import pytest

import rocmbundle
from helpers import library_calling, make_wheel, members_of
from rocmbundle.checks import children
from standin.compiler import compile_c

TAG = "py3-none-manylinux_2_36_x86_64"
HIP = "demo/lib/libamdhip64.so.6"
NEARBY = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"


@pytest.fixture
def fake(tmp_path):
    """The files of a wheel that is in order, with a HIP that has a device."""

    def files(*flags, devices=1, factor=3, crashes=0):
        source = Path(__file__).with_name("fake_hip.c").read_text()
        defines = [f"-DDEVICES={devices}", f"-DFACTOR={factor}", f"-DCRASHES={crashes}"]
        hip = compile_c(tmp_path / "libamdhip64.so.6", source, flags=[*defines, NEARBY, *flags])
        return {
            HIP: hip.read_bytes(),
            "demo/lib/libamd_comgr.so.2": library_calling(name="libamd_comgr.so.2"),
            "demo/_ext.so": library_calling(flags=[hip, f"{NEARBY}/lib"]),
        }

    return files


@pytest.fixture
def verify(cli, tmp_path):
    def run(files, *arguments, **details):
        outcome = cli("verify", make_wheel(tmp_path, files, **{"tag": TAG, **details}), "--json", *arguments)
        checks = json.loads(outcome.out)["checks"]
        problems = [each for each in checks if each["status"] == "problem"]
        assert outcome.status == bool(problems)
        assert all(each["remedy"] for each in problems)
        return [f"{each['status']} {each['topic']}: {each['detail']}" for each in checks]

    return run


def problems_of(lines):
    return "\n".join(line for line in lines if line.startswith("problem"))


def test_a_kernel_is_launched_when_there_is_a_device_and_its_result_is_compared(verify, fake):
    lines = verify(fake())
    assert (problems_of(lines), lines[-1]) == ("", "ok launch: the kernel's result is right")

    assert verify(fake(devices=0))[-1].startswith("skipped launch: HIP reports no device")
    assert "result is wrong: it starts with [1, 3, 5, 7]" in verify(fake(factor=2))[-1]


def test_a_crash_and_a_hang_are_findings(verify, fake, monkeypatch):
    assert "hiprtc: demo/lib/libamdhip64.so.6: it crashed (Segmentation fault)" in problems_of(
        verify(fake(crashes=1))
    )

    monkeypatch.setattr(children, "_PATIENCE_SECONDS", 2)
    stuck = library_calling(extra="__attribute__((constructor)) static void wait(void) { for (;;); }")
    assert "demo/stuck.so: it did not end within 2 s" in problems_of(
        verify({**fake(), "demo/stuck.so": stuck})
    )


def test_every_finding_is_reported_at_once(verify, fake, tmp_path):
    gone = compile_c(tmp_path / "libgone.so.1", "")
    files = {
        **fake("-Wl,-z,execstack"),
        "demo/needy.so": library_calling(flags=[gone, "-Wl,-rpath,/opt/rocm/lib::$ORIGIN/../.."]),
        "demo/soft.so": library_calling(
            flags=[tmp_path / "libamdhip64.so.6", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib"]
        ),
        "demo/lazy.so": library_calling(extra="void hipNewCall(void); void f(void) { hipNewCall(); }"),
        "demo/cut.so": library_calling()[:5000],
        "demo/bin/ld.lld": b"not executable",
    }
    files["demo/lib/libamdhip64.so"] = files[HIP]
    files["demo/lib/libamd_comgr.so"] = files.pop("demo/lib/libamd_comgr.so.2")

    found = problems_of(
        verify(files, tag="py3-none-linux_x86_64", tamper=lambda members: members.update({"demo/new": b""}))
    )

    for words in (
        "RECORD: demo/new is not listed",
        "tag: linux_x86_64 is not a manylinux tag",
        "needed names: libgone.so.1, which demo/needy.so needs",
        "opens libamd_comgr.so.N by that name",
        "are copies, and would be two runtimes",
        "demo/needy.so searches /opt/rocm/lib, ., ..",
        "demo/soft.so has a DT_RUNPATH",
        "demo/cut.so is a damaged ELF file",
        "undefined symbol: hipNewCall",
        "asks for an executable stack",
        "loading: demo/needy.so: libgone.so.1: cannot open",
        "ld.lld: demo/bin/ld.lld: it does not start: Permission denied",
    ):
        assert words in found


def test_a_tag_that_is_too_old_is_a_finding(verify, fake):
    files = {
        **fake(),
        "demo/new.so": library_calling(extra="#include <dlfcn.h>\nvoid *f() { return dlopen(0, 0); }"),
    }

    assert "needs GLIBC_2.34 of libc.so.6" in problems_of(verify(files, tag="py3-none-manylinux2014_x86_64"))


def test_a_library_that_comes_from_the_machine_is_a_finding_unless_it_is_excluded(verify, fake, tmp_path):
    outside = compile_c(tmp_path / "outside/libtorch.so", "")
    files = {**fake(), "demo/a.so": library_calling(flags=[outside, f"-Wl,-rpath,{outside.parent}"])}

    assert f"loading: demo/a.so takes {outside} from this machine" in problems_of(verify(files))
    lines = verify(files, "--exclude", "libtorch*")
    assert (
        problems_of(lines),
        "skipped loading: demo/a.so needs libtorch.so, which is excluded" in lines,
    ) == ("", True)


def test_an_inherited_rpath_and_an_extension_for_another_python_are_in_order(verify, fake, tmp_path):
    inner = compile_c(tmp_path / "libinner.so", "")
    middle = compile_c(tmp_path / "libmiddle.so", "", links=[inner])
    files = {
        "demo/lib/libinner.so": inner.read_bytes(),
        "demo/lib/libmiddle.so": middle.read_bytes(),
        "demo/a.so": library_calling(flags=[middle, f"{NEARBY}/lib"]),
        "demo/b.so": library_calling(extra="extern int PyFuture_Type; int *p = &PyFuture_Type;"),
    }

    lines = verify({**fake(), **files})

    assert (problems_of(lines), "skipped loading: demo/b.so is for another Python" in lines) == ("", True)


@pytest.mark.parametrize(
    ("details", "is_short"),
    [
        ({"requires": ["triton"]}, True),
        ({"requires": ["Triton[x] (==3.6.0) ; os_name == 'posix'"]}, True),
        ({"requires": ["triton>=3,<3.5"]}, False),
        ({"requires": ["triton==3.3.*"]}, False),
    ],
    ids=str,
)
def test_a_triton_that_needs_a_newer_hip_is_named(verify, fake, details, is_short):
    lines = verify({**fake(), "demo/.info/version": b"6.1.2"}, **details)

    assert ("only through the HIP of ROCm 6.2 or later, and this is 6.1.2" in problems_of(lines)) == is_short


def test_a_folder_is_held_against_its_description_and_its_headers_must_be_its_own(cli):
    root = rocmbundle.fetch(rocm="6.2", component="hsa,headers")
    assert "headers" in [check.topic for check in rocmbundle.verify(root.path) if check.status == "ok"]
    root.header("hip/amd_detail/amd_hip_runtime.h").unlink()
    os.environ["CPATH"] = rocmbundle.fetch(rocm="6.2", dest="good").folder + "/include"

    with pytest.raises(rocmbundle.RocmBundleError) as raised:
        rocmbundle.verify(root.path)

    assert [check.topic for check in raised.value.checks if check.status == "problem"] == [
        "bundle.json",
        "headers",
    ]
    assert cli("verify", "absent").status == 1


def test_what_vendor_makes_passes_the_static_checks_and_loads(verify, wheel, bundle):
    members = members_of(rocmbundle.vendor(wheel, component="headers"))

    lines = verify({name: data for name, data in members.items() if ".dist-info" not in name})

    # The tiny hiprtc has none of the real one's functions.
    assert [line.partition(":")[0] for line in lines if line.startswith("problem")] == ["problem hiprtc"]


def test_each_of_several_wheels_is_checked(cli, fake, tmp_path):
    bad, good = (make_wheel(tmp_path, fake(factor=n), tag=TAG, name=f"demo{n}") for n in (2, 3))

    outcome = cli("verify", bad, "junk.whl", good)

    assert (outcome.status, outcome.err) == (1, "error: found 2 problems.\n")
    assert "problem" not in outcome.out.split(f"{good}:")[1]


def test_a_folder_of_wheels_is_not_taken_for_a_bundle(cli, wheel):
    assert f"Name the wheels: {wheel.parent}/*.whl" in cli("verify", wheel.parent).out

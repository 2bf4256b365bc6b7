"""pack, and wheels that share what it makes."""

import os
import subprocess
import sys
from email import message_from_bytes
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rocmbundle
from helpers import (
    CALL_EXTENSION,
    LOADING_INIT,
    audited_tag,
    install,
    library_calling,
    make_wheel,
    members_of,
    run_python,
)
from rocmbundle.usecases.verify import examine
from rocmbundle.wheel import parts
from rocmbundle.wheel.zipwriter import Entry
from standin import math

SHARED = "acme_rocm/third_party/rocm"


def pack(**options):
    wheels = rocmbundle.pack("Acme.ROCm", **{"rocm": "6.2", **options})
    return {wheel.name.partition("-")[0].removeprefix("acme_rocm").lstrip("_"): wheel for wheel in wheels}


def headers(wheel):
    (text,) = [data for name, data in members_of(wheel).items() if name.endswith(".dist-info/METADATA")]
    return message_from_bytes(text)


def problems(*paths):
    """But for the compile and the link, which only the real binaries can do."""
    checks = (check for path in paths for check in examine(path, None))
    return [
        check.detail
        for check in checks
        if check.status == "problem" and check.topic not in ("hiprtc", "ld.lld")
    ]


def pip(python, *arguments):
    command = [sys.executable, "-m", "pip", "--python", python, "-q", *arguments]
    subprocess.run(
        command, check=True, env={**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheelhouse"}
    )


@pytest.fixture
def venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return tmp_path / "venv/bin/python", next(tmp_path.glob("venv/lib/*/site-packages"))


def test_the_command_makes_wheels_that_twine_and_auditwheel_accept(cli):
    result = cli("pack", "--name", "acme-rocm", "--rocm", "6.2")

    wheels = result.out.split()
    assert [Path(wheel).name.partition("-py3")[0] for wheel in wheels] == [
        f"acme_rocm{part}-6.2.0" for part in ("", "_device_libs", "_headers", "_lld")
    ]
    subprocess.run([sys.executable, "-m", "twine", "check", "--strict", *wheels], check=True)
    assert audited_tag(Path(wheels[0])) in wheels[0]
    assert all(any(".dist-info/licenses/" in name for name in members_of(wheel)) for wheel in wheels)
    assert problems(*wheels) == []


def test_packing_gives_the_same_bytes_each_time():
    pack(wheel_dir="one"), pack(wheel_dir="two")

    assert [path.read_bytes() for path in sorted(Path("one").iterdir())] == [
        path.read_bytes() for path in sorted(Path("two").iterdir())
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_parts_keep_to_the_limit_and_pip_installs_and_removes_them_all(venv, order):
    python, site = venv
    options = {"component": "hipblas,miopen,lld", "zip_compression_level": 0}
    whole = {name for wheel in pack(wheel_dir="whole", **options).values() for name in members_of(wheel)}
    wheels = pack(max_size="300kB", **options)

    pip(python, "install", "acme-rocm[all]")

    assert "part2" in wheels
    assert max(wheel.stat().st_size for wheel in wheels.values()) <= 300_000
    assert all((site / name).is_file() for name in whole if ".dist-info" not in name)
    assert run_python("import acme_rocm; result = bool(acme_rocm.load('hipblas'))", python=python)[0]
    pip(
        python, "uninstall", "-y", *(wheel.name.partition("-")[0] for wheel in list(wheels.values())[::order])
    )
    left = list(site.rglob("*"))
    assert not [
        path for path in left if path.is_file() or order == -1
    ]  # pip leaves shared folders to the last


def test_a_gpus_extra_brings_only_its_data(venv):
    python, site = venv
    pack(component="rocblas")

    pip(python, "install", "acme-rocm[gfx942]")

    held = {str(path.relative_to(site / SHARED)) for path in (site / SHARED).glob("lib/rocblas/*/*")}
    assert held == {*math.data("rocblas", None), *math.data("rocblas", "gfx942")}
    assert problems(site / SHARED) == []


def test_a_file_that_fits_no_wheel_is_named_and_the_advice_works(cli):
    result = cli("pack", "--name", "acme-rocm", "--rocm", "6.2", "--max-size", "20kB", "-z", "0")

    assert result.status == 1
    assert "acme_rocm/third_party/rocm/lib/libam" in result.err
    assert not Path("wheelhouse").exists()
    assert pack(max_size=result.err.partition("--max-size ")[2].partition(",")[0], zip_compression_level=0)


@given(st.lists(st.tuples(st.sampled_from(["", "lld", "gfx942"]), st.integers(0, 60_000)), max_size=30))
def test_every_file_goes_into_one_part_of_its_group(sizes):
    groups = {}
    for number, (group, size) in enumerate(sizes):
        groups.setdefault(group, []).append(Entry(str(number), (), 0, size, packed_size=size))

    spread = parts.spread("acme", [], groups, 100_000, 1000)

    placed = sorted((int(entry.name), part.group) for part in spread for entry in part.entries)
    assert placed == [(number, group) for number, (group, _) in enumerate(sizes)]
    assert all(sum(map(parts.cost, part.entries)) < 99_000 for part in spread)
    assert len({part.project for part in spread}) == len(spread)


@pytest.mark.parametrize("name", ["", "a b", "1st", "x\nRequires-Dist: y", "../x", "class", "os", "rocm"])
def test_a_bad_name_is_refused(cli, wheel, name):
    assert cli("pack", "--name", name).status == cli("vendor", wheel, "--shared", name).status == 2


def test_resolve_finds_the_wheels_in_any_order_and_vendor_takes_rocm_from_them(tmp_path, wheel, monkeypatch):
    wheels = pack()
    site = install(wheels["lld"], tmp_path / "site")
    install(wheels[""], site)
    monkeypatch.syspath_prepend(site)
    os.environ["ROCMBUNDLE_MIRROR"] = str(tmp_path / "site")

    assert rocmbundle.resolve(need=["ld.lld"]).path == site / SHARED
    assert "demo/third_party/rocm/lib/libamdhip64.so.6" in members_of(rocmbundle.vendor(wheel))


@pytest.mark.parametrize("place", ["site", "elsewhere"])
def test_a_shared_wheel_is_small_and_runs_on_the_packed_rocm(tmp_path, wheel, place):
    packed = install(pack()[""], tmp_path / place)

    output = rocmbundle.vendor(wheel, shared="acme-rocm", rocm="6.2", offline=True)

    assert headers(output).get_all("Requires-Dist") == ["acme-rocm==6.2.0"]
    assert output.stat().st_size < 50_000
    code = f"import sys; sys.path.append({str(packed)!r}); {CALL_EXTENSION}"
    result, mapped = run_python(code, site=install(output, tmp_path / "site"))
    assert (
        result
        == run_python(
            CALL_EXTENSION,
            site=install(rocmbundle.vendor(wheel, rocm="6.2", wheel_dir="whole"), tmp_path / "whole"),
        )[0]
    )
    assert packed / SHARED / "lib/libamdhip64.so.6" in mapped


def test_a_shared_wheel_asks_for_its_libraries_and_gpus_and_finds_them_elsewhere(tmp_path, venv):
    python, site = venv
    pack(component="hipblas,lld")
    pip(python, "install", "acme-rocm")
    extension = library_calling(site / SHARED / "lib/libhipblas.so.2")
    wheel = make_wheel(tmp_path / "dist", {"demo/__init__.py": LOADING_INIT, "demo/_ext.so": extension})

    output = rocmbundle.vendor(wheel, shared="acme-rocm", rocm="6.2", gpu="MI300X", component="lld")

    assert headers(output)["Requires-Dist"] == "acme-rocm[gfx942,hipblas,lld]==6.2.0"
    other = install(output, tmp_path / "other")
    _, mapped = run_python(f"sys.path.append({str(other)!r}); {CALL_EXTENSION}", python=python)
    assert site / SHARED / "lib/librocblas.so.4" in mapped
    pip(python, "install", output)
    assert (site / SHARED / "llvm/bin/ld.lld").is_file()
    assert problems(output) == []


def test_verify_needs_the_packed_wheels_beside_a_shared_one(cli, wheel):
    output = rocmbundle.vendor(wheel, shared="acme-rocm", rocm="6.2")

    result = cli("verify", output)
    assert (result.status, "acme-rocm==6.2.0" in result.out) == (1, True)
    pack()
    assert problems(output) == []


def test_doctor_sees_which_runtime_a_shared_wheel_uses(cli, tmp_path, wheel, venv):
    python, site = venv
    install(pack()[""], site)
    (site / "other.pth").write_text(str(tmp_path / "other"))
    install(rocmbundle.vendor(wheel, shared="acme-rocm", rocm="6.2"), tmp_path / "other")

    assert f"demo uses {site / SHARED}/lib/libamdhip64.so.6" in cli("doctor", "--python", python).out


def test_vendoring_again_changes_nothing_and_other_options_are_refused(cli, wheel):
    output = rocmbundle.vendor(wheel, shared="acme-rocm", rocm="6.2")

    assert (
        rocmbundle.vendor(output, shared="acme-rocm", rocm="6.2", wheel_dir="again").read_bytes()
        == output.read_bytes()
    )
    for options in (
        [],
        ["--shared", "other"],
        ["--shared", "acme-rocm", "--rocm", "6.2", "--component", "lld"],
    ):
        assert "as the build wrote it" in cli("vendor", output, "-w", "no", *options).err
    whole = rocmbundle.vendor(wheel, rocm="6.2", wheel_dir="whole")
    assert "cannot share another" in cli("vendor", whole, "--shared", "acme-rocm").err
    assert "whole as it is" in cli("vendor", pack()[""]).err
    assert "Choose another name" in cli("vendor", wheel, "--shared", "demo", "--rocm", "6.2").err


def test_pip_installs_the_shared_rocm_with_a_project_that_uses_the_hook(venv):
    python, site = venv
    pack()
    Path("src/demo").mkdir(parents=True)
    Path("src/demo/__init__.py").touch()
    Path("pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "rocmbundle.backend"\n'
        '[project]\nname = "demo"\nversion = "1"\n'
        '[tool.rocmbundle]\nbackend = "setuptools.build_meta"\nrocm = "6.2"\nshared = "acme-rocm"\n'
    )

    pip(sys.executable, "install", "--no-build-isolation", "--target", site, ".")

    code = "import demo, os; result = os.environ['TRITON_HIP_LLD_PATH']"
    assert run_python(code, python=python)[0] == str(site / SHARED / "llvm/bin/ld.lld")


def test_a_release_that_the_wheel_cannot_load_is_not_required(cli, wheel):
    result = cli("vendor", wheel, "--shared", "acme-rocm", "--rocm", "7.2.4")

    assert (result.status, "lack libamdhip64.so.6" in result.err) == (1, True)


def test_verify_holds_a_shared_wheel_to_its_own_extras(wheel):
    pack(component="rocblas", gpu="gfx90a,gfx942")

    def problems_with(**options):
        return " ".join(problems(rocmbundle.vendor(wheel, shared="acme-rocm", rocm="6.2", **options)))

    assert problems_with() == problems_with(component="rocblas", gpu="gfx942") == ""
    assert "requires gfx1100, which" in problems_with(component="rocblas", gpu="gfx942,gfx1100")
    assert "requires rocfft, which" in problems_with(component="rocfft")


def test_parts_of_an_earlier_run_are_pointed_out(cli):
    stale = pack(component="rocblas", gpu="gfx90a")["gfx90a"]

    assert (
        stale.name in cli("pack", "--name=acme-rocm", "--rocm=6.2", "--component=rocblas", "--gpu=gfx942").err
    )


def test_an_import_with_no_shared_rocm_says_to_install_it(tmp_path, wheel):
    site = install(rocmbundle.vendor(wheel, shared="acme-rocm", rocm="6.2"), tmp_path / "site")

    message, _ = run_python("try: import demo\nexcept ImportError as error: result = str(error)", site=site)

    assert "acme_rocm" in message
    assert message.endswith("with its dependencies.")


def test_a_wheel_whose_hip_was_not_packed_is_told_so(cli, wheel, bundle):
    rocmbundle.pack("acme-rocm", component="lld")

    assert "Run `rocmbundle pack` again" in cli("verify", rocmbundle.vendor(wheel, shared="acme-rocm")).out

"""Platform tags, held against auditwheel."""

import os
from pathlib import Path

import pytest

from helpers import (
    audited_tag,
    auditwheel_repair,
    library_calling,
    make_wheel,
    members_of,
)
from standin.compiler import compile_c


def test_one_wheel_comes_out_with_a_tag_that_auditwheel_agrees_with(cli, wheel, bundle):
    before = wheel.read_bytes()

    outcome = cli("vendor", wheel, "-w", "out/put")

    (output,) = Path("out/put").iterdir()
    assert (outcome.status, outcome.out) == (0, f"{output}\n")
    tag = audited_tag(output)
    assert tag.startswith("manylinux_")
    assert tag in output.name
    metadata = members_of(output)["demo-1.0.dist-info/WHEEL"].decode()
    assert f"Tag: cp310-abi3-{tag}\n" in metadata
    assert "-linux_x86_64" not in metadata
    assert list(members_of(output))[-1] == "demo-1.0.dist-info/RECORD"
    assert wheel.read_bytes() == before


@pytest.mark.parametrize(
    ("library", "version", "symbol", "claimed", "expected"),
    [
        ("libstdc++.so.6", "GLIBCXX_3.4.19", "f", "linux", "manylinux2014_x86_64.manylinux_2_17_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_3.4.30", "f", "manylinux_2_17", "-manylinux_2_35_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_3.4", "f", "manylinux_2_28", "-manylinux_2_28_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_3.4", "f", "manylinux_2_32", "-manylinux_2_32_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_3.4", "f", "manylinux2014", ".manylinux_2_17_x86_64.whl"),
        ("libmvec.so.1", "GLIBC_2.2.5", "f", "linux", "-manylinux_2_24_x86_64.whl"),
        ("libz.so.1", "ZLIB_1.2.0", "uncompress2", "linux", "-manylinux_2_34_x86_64.whl"),
        ("libstdc++.so.6", "GLIBCXX_9.9", "f", "linux", "demo/_ext.so needs GLIBCXX_9.9 of libstdc++.so.6"),
    ],
)
def test_the_tag_comes_from_the_symbols(cli, tmp_path, bundle, library, version, symbol, claimed, expected):
    (tmp_path / "versions").write_text(f"{version} {{ global: *; }};")
    host = compile_c(
        tmp_path / library, f"void {symbol}(void) {{}}", flags=[f"-Wl,--version-script,{tmp_path}/versions"]
    )
    extension = library_calling(flags=[host], extra=f"void {symbol}(void); void use(void) {{ {symbol}(); }}")
    wheel = make_wheel(
        tmp_path, {"demo/__init__.py": b"", "demo/_ext.so": extension}, tag=f"py3-none-{claimed}_x86_64"
    )

    outcome = cli("vendor", wheel, "--component", "headers")

    assert expected in outcome.out + outcome.err


@pytest.fixture
def wheel_for_2_17(tmp_path):
    (tmp_path / "versions").write_text("GLIBCXX_3.4.19 { global: *; };")
    flags = [f"-Wl,--version-script,{tmp_path}/versions"]
    host = compile_c(tmp_path / "libstdc++.so.6", "void f(void) {}", flags=flags)
    extension = library_calling(flags=[host, "-lc"], extra="void f(void); void use(void) { f(); }")
    os.environ["ROCMBUNDLE_COMPONENT"] = "headers"
    return make_wheel(tmp_path, {"demo/__init__.py": b"", "demo/_ext.so": extension})


@pytest.mark.parametrize(
    ("arguments", "variable"),
    [
        ([], None),
        (["--plat", "manylinux2014_x86_64"], None),
        (["--plat", "manylinux_2_28_x86_64"], None),
        (["--plat", "manylinux_2_28_x86_64", "--only-plat"], None),
        ([], "manylinux_2_28_x86_64"),
        (["--plat", "auto"], "manylinux_2_28_x86_64"),
        (["--no-update-tags"], None),
    ],
    ids=str,
)
def test_the_tags_are_those_that_auditwheel_gives(cli, wheel_for_2_17, bundle, arguments, variable):
    os.environ.update({"AUDITWHEEL_PLAT": variable} if variable else {})

    ours = Path(cli("vendor", wheel_for_2_17, *arguments).out.strip())

    theirs = auditwheel_repair(wheel_for_2_17, "theirs", *arguments)
    assert ours.name == theirs.name
    texts = [members_of(each)["demo-1.0.dist-info/WHEEL"].decode().splitlines() for each in (ours, theirs)]
    assert len({frozenset(line for line in text if line.startswith("Tag")) for text in texts}) == 1
    assert audited_tag(ours) == "manylinux_2_17_x86_64"


def test_a_tag_that_the_symbols_do_not_allow_is_refused(cli, wheel_for_2_17, bundle):
    outcome = cli("vendor", wheel_for_2_17, "--plat", " Manylinux2010_x86_64")

    assert (outcome.status, Path("wheelhouse").exists()) == (1, False)
    assert "demo/_ext.so needs GLIBCXX_3.4.19 of libstdc++.so.6" in outcome.err
    assert "pass --plat manylinux_2_17_x86_64" in outcome.err
    assert (
        "Did you mean 'manylinux_2_28_x86_64'"
        in cli("vendor", wheel_for_2_17, "--plat", "manylinux_2_28_x86").err
    )


def test_code_for_a_newer_processor_is_refused_unless_the_check_is_off(cli, tmp_path, package, bundle):
    wheel = make_wheel(tmp_path, {**package, "demo/fast.so": library_calling(flags=["-Wl,-z,x86-64-v3"])})

    assert "demo/fast.so needs x86-64-v3" in cli("vendor", wheel).err
    assert cli("vendor", wheel, "--disable-isa-ext-check").status == 0


def test_a_tag_that_has_become_untrue_is_not_kept(cli, wheel_for_2_17, bundle):
    claiming = wheel_for_2_17.rename("demo-1.0-cp310-abi3-manylinux1_x86_64.whl")

    assert "would need manylinux_2_17_x86_64" in cli("vendor", claiming, "--no-update-tags").err


def test_the_loaders_private_symbols_are_allowed_as_by_auditwheel(cli, tmp_path, hip, bundle):
    extra = "extern int __libc_enable_secure; int secure(void) { return __libc_enable_secure; }"
    wheel = make_wheel(tmp_path, {"demo/__init__.py": b"", "demo/_ext.so": library_calling(hip, extra=extra)})

    output = cli("vendor", wheel).out.strip()

    assert audited_tag(output) in output

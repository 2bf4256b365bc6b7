import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import ROCMBUNDLE, dynamic_entries, has_executable_stack, library_calling, run_python
from rocmbundle.elf.editor import Edit, apply_edit
from rocmbundle.elf.reader import read_elf
from rocmbundle.model.content import Content
from rocmbundle.runtime.elf.forwarder import make_forwarder
from rocmbundle.runtime.errors import ElfError
from standin.compiler import compile_c

names = st.text("abcxyz.-_/$é", min_size=1, max_size=300)


@pytest.fixture(scope="module")
def hsa(installed):
    return installed / "opt/rocm-6.2.0/lib/libhsa-runtime64.so.1"


def edited(source, destination, **changes):
    destination.write_bytes(b"".join(apply_edit(source, Edit(**changes), "test").chunks(1000)))
    destination.chmod(0o755)
    return destination


def version_needs(path):
    with open(path, "rb") as file:
        (section,) = ELFFile(file).iter_sections("SHT_GNU_verneed")
        return {need.name: {each.name for each in versions} for need, versions in section.iter_versions()}


def test_the_reader_agrees_with_pyelftools(hsa):
    for path in (hsa, Path(shutil.which("ls")), Path(shutil.which("bash"))):
        elf, entries = read_elf(path), dynamic_entries(path)
        with open(path, "rb") as file:
            symbols = list(ELFFile(file).get_section_by_name(".dynsym").iter_symbols())
        undefined = (
            each
            for each in symbols
            if each["st_shndx"] == "SHN_UNDEF" and each["st_info"].bind == "STB_GLOBAL"
        )

        assert (list(elf.needed), list(elf.runpath)) == (entries["needed"], entries["runpath"])
        assert elf.needed_versions == version_needs(path)
        assert elf.undefined_symbols == {symbol.name for symbol in undefined}
    assert (read_elf(hsa).soname, "ROCR_1" in read_elf(hsa).defined_versions) == (hsa.name, True)


@settings(max_examples=40)
@given(soname=names, numa=names, rpath=st.lists(names.map("$ORIGIN/{}".format), max_size=3))
def test_any_edit_reads_back_and_a_repeat_changes_nothing(hsa, tmp_path, soname, numa, rpath):
    changes = {"soname": soname, "rpath": tuple(rpath), "renamed": {"libnuma.so.1": numa}}

    output = edited(hsa, tmp_path / "out", **changes)

    assert dynamic_entries(output) == {
        "needed": [numa if name == "libnuma.so.1" else name for name in dynamic_entries(hsa)["needed"]],
        "soname": [soname],
        "rpath": [":".join(rpath)] if rpath else [],
        "runpath": [],
    }
    assert version_needs(output)[numa] == {"libnuma_1.2"}
    with open(output, "rb") as file:
        loads = list(ELFFile(file).iter_segments("PT_LOAD"))
    assert all((load["p_vaddr"] - load["p_offset"]) % load["p_align"] == 0 for load in loads)
    assert [load["p_vaddr"] for load in loads] == sorted(load["p_vaddr"] for load in loads)
    assert apply_edit(output, Edit(**changes), "test").patches == ()


def test_an_edit_that_needs_no_new_text_is_made_in_place(installed, tmp_path):
    hip = installed / "opt/rocm-6.2.0/lib/libamdhip64.so.6"

    output = edited(hip, tmp_path / "out", rpath=("$ORIGIN",), plain_stack=True)

    assert sum(old != new for old, new in zip(hip.read_bytes(), output.read_bytes(), strict=True)) == 2
    assert not has_executable_stack(output)


@pytest.mark.parametrize(
    "flags", [["-no-pie"], ["-pie", "-fPIE"], ["-pie", "-fPIE", "-g3", "-fuse-ld=bfd", "-Wl,-z,now"]]
)
@pytest.mark.parametrize("has_notes", [True, False])
def test_an_edited_program_runs_and_suits_old_kernels(tmp_path, flags, has_notes):
    library = compile_c(tmp_path / "libold.so", "int answer(void) { return 42; }")
    source = "char zeros[1 << 20]; int answer(void); int main(int n) { return answer() + zeros[n * 9999]; }"
    program = compile_c(tmp_path / "old", source, links=[library], flags=flags, program=True)
    if not has_notes:
        data = program.read_bytes()  # PT_NOTE with PF_R becomes PT_NULL
        program.write_bytes(data[:900].replace(bytes.fromhex("0400000004000000"), bytes(8)) + data[900:])
    library.rename(tmp_path / "libnew.so")

    output = edited(program, tmp_path / "new", rpath=("$ORIGIN",), renamed={"libold.so": "libnew.so"})

    assert subprocess.run([output], env={}).returncode == 42
    with open(output, "rb") as file:
        elf = ELFFile(file)
        first, table = next(elf.iter_segments("PT_LOAD")), next(elf.iter_segments("PT_PHDR"))
        assert (elf["e_phoff"] == 64) == has_notes
        assert table["p_vaddr"] == first["p_vaddr"] - first["p_offset"] + elf["e_phoff"]


@pytest.mark.parametrize("spare_entries", [1, 5])
def test_the_dynamic_table_moves_only_when_it_is_full_and_strip_does_no_harm(tmp_path, spare_entries):
    compile_c(tmp_path / "lib/libnear.so", "int probe_near(void) { return 1; }")
    flags = [f"-Wl,--spare-dynamic-tags={spare_entries}"]
    (source := tmp_path / "in.so").write_bytes(library_calling(tmp_path / "lib/libnear.so", flags=flags))

    output = edited(source, tmp_path / "out.so", rpath=("$ORIGIN/lib",))

    with open(source, "rb") as old, open(output, "rb") as new:
        addresses = {ELFFile(file).get_section_by_name(".dynamic")["sh_addr"] for file in (old, new)}
    assert len(addresses) == (2 if spare_entries == 1 else 1)
    assert run_python(f"import ctypes; result = ctypes.CDLL('{output}').probe__ext()")[0] == 1
    subprocess.run(["strip", output], check=True, capture_output=True)
    assert run_python(f"import ctypes; result = ctypes.CDLL('{output}').probe__ext()")[0] == 1


def test_a_file_that_is_silent_about_its_stack_gets_a_plain_one(hsa, tmp_path):
    silent = tmp_path / "silent"
    silent.write_bytes(hsa.read_bytes().replace(bytes.fromhex("51e57464"), bytes(4), 1))

    assert has_executable_stack(silent)
    assert not has_executable_stack(edited(silent, tmp_path / "out", rpath=("$ORIGIN",), plain_stack=True))


def test_erasing_a_build_path_spares_a_symbol_that_shares_its_end(tmp_path):
    source = tmp_path / "in.so"
    source.write_bytes(
        library_calling(flags=["-Wl,-rpath,/secret/shared_end"], extra="int shared_end(void) { return 7; }")
    )

    output = edited(source, tmp_path / "out.so", rpath=("$ORIGIN",))

    assert b"/secret" not in output.read_bytes()
    assert run_python(f"import ctypes; result = ctypes.CDLL('{output}').shared_end()")[0] == 7


def test_a_forwarder_is_a_library_that_needs_its_target(tmp_path):
    compile_c(tmp_path / "libreal.so.3", "int answer(void) { return 42; }")
    (forwarder := tmp_path / "libreal.so").write_bytes(make_forwarder("libreal.so", "libreal.so.3"))

    assert run_python(f"import ctypes; result = ctypes.CDLL('{forwarder}').answer()")[0] == 42
    assert subprocess.run(["readelf", "--all", forwarder], capture_output=True).stderr == b""
    assert not has_executable_stack(forwarder)


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_with_our_error(hsa, tmp_path, data):
    content = bytearray(hsa.read_bytes())
    with open(hsa, "rb") as file:
        dynamic = next(ELFFile(file).iter_segments("PT_DYNAMIC"))["p_offset"]
    places = (
        st.integers(0, 2000)
        | st.integers(dynamic, dynamic + 500)
        | st.integers(len(content) - 2000, len(content) - 1)
    )
    for position, value in data.draw(
        st.lists(st.tuples(places, st.integers(0, 255)), min_size=1, max_size=20)
    ):
        content[position] = value
    (path := tmp_path / "damaged").write_bytes(content)

    with contextlib.suppress(ElfError):
        if read_elf(path):
            result = apply_edit(path, Edit(("$ORIGIN/new",), "new", {"libelf.so.1": "other"}), "test")
            assert result.size >= len(content)


@given(
    st.binary(max_size=50),
    st.lists(st.tuples(st.integers(0, 70), st.binary(min_size=1, max_size=20)), max_size=4),
    st.integers(1, 30),
)
def test_patches_lie_over_the_source_whatever_the_chunk_size(tmp_path, original, patches, chunk_size):
    (path := tmp_path / "source").write_bytes(original)
    expected = bytearray(original)
    for offset, data in patches:
        expected = expected.ljust(offset, b"\0")
        expected[offset : offset + len(data)] = data

    assert b"".join(Content.of_file(path, tuple(patches)).chunks(chunk_size)) == expected


@pytest.mark.parametrize("kind", ["-no-pie", "-pie"])
def test_patchelf_can_still_edit_a_program(tmp_path, kind):
    program = compile_c(tmp_path / "in", "int main(void) { return 7; }", flags=["-fPIE", kind], program=True)
    output = edited(program, tmp_path / "out", rpath=("$ORIGIN/lib",))

    subprocess.run([ROCMBUNDLE.with_name("patchelf"), "--set-rpath", "/long" * 40, output], check=True)

    assert subprocess.run([output]).returncode == 7

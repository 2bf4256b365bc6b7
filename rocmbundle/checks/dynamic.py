"""What running the code of a tree can tell."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from rocmbundle.bundle.closure import Binary, public_name
from rocmbundle.checks import probe
from rocmbundle.checks.check import Check, ok, or_ok, problem, skipped
from rocmbundle.checks.children import Outcome, run_probe, run_program
from rocmbundle.checks.static import REBUILD, VENDOR
from rocmbundle.checks.tree import Tree, rocm_name
from rocmbundle.model.manifests import catalogue, short_name
from rocmbundle.model.manylinux import stays_on_host
from rocmbundle.runtime.activation import wsl_hsa
from rocmbundle.runtime.elf import layout

_GPU = "gfx90a"  # every release knows it, and hiprtc crashes on a GPU that it does not
_GPU_FLAGS, _HSA_ABI = 0x3F, bytes([64, 2])
_HEADER = "include/hip/hip_runtime.h"


def check_running(tree: Tree) -> list[Check]:
    with ThreadPoolExecutor(1) as pool:
        kernel = pool.submit(_kernel, tree)
        return [*_loading(tree), *_linking(tree), *_headers(tree), *kernel.result()]


def _kernel(tree: Tree) -> list[Check]:
    hip = next(tree.rocm("amdhip64"), None)
    hiprtc = next(tree.rocm("hiprtc"), hip)  # in 5.x HIP itself has those functions
    compiled = _compile(tree, hiprtc)
    return [*compiled, *_launch(tree, hip, hiprtc, compiled)]


def _loading(tree: Tree) -> list[Check]:
    """Each of ROCm's libraries and each binary that nothing needs. The others come with them."""
    needed = {each.path for binary in tree.binaries.values() for each in tree.providers(binary)}
    starts = [each for each in tree.binaries.values() if each.path not in needed or rocm_name(each)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checks = [check for each in pool.map(partial(_load, tree), starts) for check in each]
    passed_over = [check for check in checks if check.status == "skipped"]
    problems = [check for check in checks if check.status == "problem"]
    count = len(starts) - len(passed_over)
    return [*or_ok(problems, "loading", f"{count} binaries load, with nothing from elsewhere"), *passed_over]


def _load(tree: Tree, binary: Binary) -> list[Check]:
    names = {name for each in tree.closure(binary) for name in each.elf.needed}
    if excluded := sorted(filter(tree.is_excluded, names)):
        return [skipped("loading", f"{binary.path} needs {excluded[0]}, which is excluded")]
    outcome = _trace(binary) if binary.elf.is_program else run_probe("load", str(binary.found.source))
    if outcome.error and probe.is_for_another_python(binary.path, outcome.error):
        return [skipped("loading", f"{binary.path} is for another Python")]
    return _judge(tree, "loading", binary.path, outcome, names)


def _trace(program: Binary) -> Outcome:
    """The loader lists what it would load, and does not start the program."""
    loader = ["/lib64/ld-linux-x86-64.so.2", "--list", str(program.found.source)]
    outcome = run_program(loader, Path("/"))
    return Outcome(outcome.error, mapped=re.findall(r"=> (/.*) \(0x", outcome.result or ""))


def _judge(tree: Tree, topic: str, what: str, outcome: Outcome, names: set[str]) -> list[Check]:
    """Any error, and each library from outside the tree that is ROCm's, or among the needed `names`."""
    wanted = {short_name(name) for name in names if not stays_on_host(name) and "libpython" not in name}
    strangers = [
        path
        for path in outcome.mapped
        if not Path(path).resolve().is_relative_to(tree.folder)
        and (short_name(path) in wanted or catalogue().is_part_of_rocm(public_name(os.path.basename(path))))
    ]
    checks = [problem(topic, f"{what} takes {path} from this machine", VENDOR) for path in strangers]
    if outcome.error:
        error = outcome.error.replace(f"{tree.folder}/", "")
        is_old = re.search(r"version `(GLIBC|CXXABI|GCC)", error)
        remedy = (
            "This machine is too old for it. Use a build for an older one, such as --distro el8."
            if is_old
            else VENDOR
        )
        checks.append(problem(topic, f"{what}: {error}", remedy))
    return checks


def _compile(tree: Tree, hiprtc: Binary | None) -> list[Check]:
    if hiprtc is None:
        return [skipped("hiprtc", "there is no HIP")]
    outcome = run_probe("compile_for", str(hiprtc.found.source), _GPU)
    if (
        outcome.error
        and "undefined symbol: hiprtcCreateProgram" in outcome.error
        and rocm_name(hiprtc) != "hiprtc"
    ):
        return [skipped("hiprtc", "there is no libhiprtc")]
    if not (outcome.error or _is_code_object(bytes.fromhex(outcome.result))):
        outcome = Outcome("what it has made is no code object", mapped=outcome.mapped)
    return or_ok(
        _judge(tree, "hiprtc", hiprtc.path, outcome, set()), "hiprtc", f"compiled a kernel for {_GPU}"
    )


def _launch(tree: Tree, hip: Binary | None, hiprtc: Binary | None, compiled: list[Check]) -> list[Check]:
    if not (hip and hiprtc and compiled[0].status == "ok"):
        return [skipped("launch", "no kernel has been compiled")]
    hsa = wsl_hsa()
    outcome = run_probe("launch", str(hip.found.source), str(hiprtc.found.source), hsa)
    if not outcome.error and outcome.result is None:
        return [skipped("launch", "HIP reports no device. If this machine has one, run `rocmbundle doctor`")]
    if outcome.error or outcome.result != [3 * number + 1 for number in range(probe.THREADS)]:
        error = (
            outcome.error
            or f"the kernel's result is wrong: it starts with {outcome.result[:4]}, not [1, 4, 7, 10]"
        )
        return [problem("launch", error, "Run `rocmbundle doctor`, or vendor a release that knows this GPU.")]
    strangers = [] if hsa else _judge(tree, "launch", hip.path, outcome, set())
    # HSA opens this one if the machine has it, and does as well without.
    return or_ok(
        (each for each in strangers if "aqlprofile" not in each.detail),
        "launch",
        "the kernel's result is right",
    )


def _linking(tree: Tree) -> Iterator[Check]:
    if not (linkers := tree.named("ld.lld")):
        yield skipped("ld.lld", "there is none")
    for path in linkers:
        with tempfile.TemporaryDirectory(prefix="rocmbundle-") as scratch:
            Path(scratch, "kernel.o").write_bytes(_empty_gpu_object())
            output = Path(scratch, "kernel.hsaco")
            error = run_program(
                [tree.folder / path, "-shared", "kernel.o", "-o", output], Path(scratch)
            ).error
            if error or not (output.exists() and _is_code_object(output.read_bytes())):
                yield problem("ld.lld", f"{path}: {error or 'it has made no code object'}", REBUILD)
            else:
                yield ok("ld.lld", f"{path} linked a code object")


def _headers(tree: Tree) -> Iterator[Check]:
    """Those of a root. Triton has copies of a few, for its own use."""
    roots = [tree.folder / path.removesuffix(_HEADER) for path in tree.named(_HEADER)]
    libraries = {posixpath.dirname(binary.path) for binary in tree.rocm()}
    roots = [
        each
        for each in roots
        if (each / ".info").is_dir() or os.path.relpath(each / "lib", tree.folder) in libraries
    ]
    compiler = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
    if not (roots and compiler):
        yield skipped("headers", "this machine has no C compiler" if roots else "there are none")
        return
    for root in roots:
        command = [compiler, "-M", "-xc", "-D__HIP_PLATFORM_AMD__", "-Iinclude", _HEADER]
        outcome = run_program(command, root, PATH=os.pathsep.join([os.path.dirname(compiler), os.defpath]))
        strangers = re.findall(r"(?<!\S)/\S*/(?:hip|hsa)/\S*", outcome.result or "")
        if error := outcome.error or (strangers and f"it takes {strangers[0]} from this machine"):
            yield problem("headers", f"hip_runtime.h: {error}", REBUILD)
        else:
            yield ok("headers", "hip_runtime.h and all that it includes preprocess")


def _is_code_object(data: bytes) -> bool:
    header = layout.Header(*layout.HEADER.unpack(data[: layout.HEADER.size].ljust(layout.HEADER.size)))
    return data.startswith(layout.MAGIC) and (header.machine, header.type) == (
        layout.EM_AMDGPU,
        layout.ET_DYN,
    )


def _empty_gpu_object() -> bytes:
    """A relocatable file with nothing but the names of its sections."""
    names, sizes = b"\0.shstrtab".ljust(16, b"\0"), (layout.HEADER.size, 0, 0, layout.SECTION.size)
    table_at = layout.HEADER.size + len(names)
    header = layout.HEADER.pack(
        layout.IDENT + _HSA_ABI, layout.ET_REL, layout.EM_AMDGPU, 1, 0, 0, table_at, _GPU_FLAGS, *sizes, 2, 1
    )
    section = layout.SECTION.pack(1, layout.SHT_STRTAB, 0, 0, layout.HEADER.size, len(names), 0, 0, 1, 0)
    return header + names + bytes(layout.SECTION.size) + section

"""Prove that a wheel or a folder works with no ROCm installed."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rocmbundle.checks.check import Check, FindingsError, or_ok, problem, skipped
from rocmbundle.checks.dynamic import check_running
from rocmbundle.checks.static import VENDOR, check_files, check_tags
from rocmbundle.checks.tree import Tree
from rocmbundle.model.errors import FileError, WheelError, explaining_os_errors
from rocmbundle.model.options import gather_options
from rocmbundle.runtime.places import SHARED_MARK, project_folder
from rocmbundle.runtime.runtimes import Runtime
from rocmbundle.usecases.settings import StrPath, Words
from rocmbundle.wheel import shared
from rocmbundle.wheel.reader import open_wheel
from rocmbundle.wheel.scan import RECORD_REMEDY, unpack_members
from rocmbundle.wheel.triton import triton_shortfall
from rocmbundle.wheel.zipwriter import WORKERS

_PACK = "Run `rocmbundle pack` again, with each --component that the wheel links to, such as hip."


def verify(path: StrPath, *, exclude: Words | None = None) -> tuple[Check, ...]:
    """Check a wheel or a folder, which runs its code in child processes. Returns what was checked.

    If there is any problem it raises RocmBundleError, whose `checks` has the same.
    """
    checks = examine(path, exclude)
    if any(check.status == "problem" for check in checks):
        raise FindingsError(checks)
    return checks


def examine(path: StrPath, exclude: Words | None) -> tuple[Check, ...]:
    excluded = gather_options(Path(project_folder()), os.environ, exclude=exclude).exclude
    target = Path(os.path.expanduser(path))
    if any(target.glob("*.whl")):
        return (problem("input", f"{path} is a folder of wheels", f"Name the wheels: {target / '*.whl'}"),)
    try:
        with explaining_os_errors(f"verify {path}"):
            return (
                _examine_tree(Tree(target, excluded)) if target.is_dir() else _examine_wheel(target, excluded)
            )
    except (FileError, WheelError) as error:
        detail, _, remedy = str(error).partition("\n")
        return (problem("input", detail, remedy or "Name a wheel or a folder that can be read."),)


def _examine_tree(tree: Tree) -> tuple[Check, ...]:
    with ThreadPoolExecutor(1) as pool:
        static = pool.submit(check_files, tree)
        running = check_running(tree)
        return (*static.result(), *running)


def _examine_wheel(path: Path, excluded: Collection[str]) -> tuple[Check, ...]:
    with ExitStack() as stack:
        wheel, pool = stack.enter_context(open_wheel(path)), stack.enter_context(ThreadPoolExecutor(WORKERS))
        site = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rocmbundle-")))
        faults = unpack_members(wheel, site, pool)
        tree = Tree(site, excluded)
        tags = or_ok(list(check_tags(tree, wheel)), "tag", "the binaries keep to it")
        is_packed = shared.is_packed(wheel)
        if is_packed or shared.shared_package(wheel):
            for other in shared.required_wheels(wheel, stack):
                faults += unpack_members(other, site, pool)
            tree = Tree(site, excluded)
        record = (problem("RECORD", fault, RECORD_REMEDY) for fault in faults)
        checks = (*or_ok(record, "RECORD", "every file is as it says"), *tags)
        if is_packed and not tree.named(SHARED_MARK):
            return (*checks, skipped("ROCm", "it is a part, which is checked with its main wheel"))
        releases = (Runtime(str(hip.found.source)).release for hip in tree.rocm("amdhip64"))
        shortfalls = filter(None, (triton_shortfall(wheel, release) for release in releases))
        remedy = "Vendor a newer ROCm, or require an older Triton."
        found = _examine_tree(tree)
        if shared.shared_package(wheel):
            found = tuple(replace(each, remedy=each.remedy.replace(VENDOR, _PACK)) for each in found)
        return (*checks, *(problem("Triton", each, remedy) for each in shortfalls), *found)

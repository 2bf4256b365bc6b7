"""Prove that a wheel or a folder works with no ROCm installed."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rocmbundle.checks.check import Check, FindingsError, or_ok, problem
from rocmbundle.checks.dynamic import check_running
from rocmbundle.checks.static import check_files, check_tags
from rocmbundle.checks.tree import Tree
from rocmbundle.model.errors import FileError, WheelError, explaining_os_errors
from rocmbundle.model.options import gather_options
from rocmbundle.runtime.places import project_folder
from rocmbundle.runtime.runtimes import Runtime
from rocmbundle.usecases.settings import StrPath, Words
from rocmbundle.wheel.reader import open_wheel
from rocmbundle.wheel.scan import RECORD_REMEDY, unpack_members
from rocmbundle.wheel.triton import triton_shortfall
from rocmbundle.wheel.zipwriter import WORKERS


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
    with open_wheel(path) as wheel, tempfile.TemporaryDirectory(prefix="rocmbundle-") as scratch:
        with ThreadPoolExecutor(WORKERS) as pool:
            faults = unpack_members(wheel, Path(scratch), pool)
        tree = Tree(Path(scratch), excluded)
        releases = (Runtime(str(hip.found.source)).release for hip in tree.rocm("amdhip64"))
        shortfalls = filter(None, (triton_shortfall(wheel, release) for release in releases))
        return (
            *or_ok(
                (problem("RECORD", fault, RECORD_REMEDY) for fault in faults),
                "RECORD",
                "every file is as it says",
            ),
            *or_ok(check_tags(tree, wheel), "tag", "the binaries keep to it"),
            *(
                problem("Triton", each, "Vendor a newer ROCm, or require an older Triton.")
                for each in shortfalls
            ),
            *_examine_tree(tree),
        )

"""The ROCms that a Python environment has, and what Triton needs of it."""

from __future__ import annotations

import json
import mmap
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from rocmbundle.checks.check import Check, ok, problem, skipped
from rocmbundle.checks.gpu_data import check_gpu_data
from rocmbundle.model.manifests import catalogue
from rocmbundle.runtime import RocmBundleError, Root
from rocmbundle.runtime.choice import NEEDS_FILE, Needs
from rocmbundle.runtime.errors import UsageError
from rocmbundle.runtime.places import FORCED_ROOT, bundle_of, find_package
from rocmbundle.runtime.runtimes import HIP, Runtime, installed_runtimes
from rocmbundle.runtime.search import Search
from rocmbundle.runtime.variables import TRITON_HIP, users_value
from rocmbundle.wheel.injection import POINTER

_DESCRIBE_PYTHON = "import json, sys, sysconfig; print(json.dumps([sys.path, sysconfig.get_path('include')]))"
_ONE_RELEASE = "Install builds of both for one ROCm release, or use them in separate processes."


@dataclass(frozen=True)
class User:
    """A package, and the runtime that it takes if it is imported first."""

    name: str
    runtime: Runtime
    needs: Needs | None = None  # of a vendored wheel, which can also take another


class Environment:
    def __init__(self, python: str, environ: Mapping[str, str]) -> None:
        try:
            answer = subprocess.run(
                [python, "-c", _DESCRIBE_PYTHON], capture_output=True, check=True, cwd="/"
            )
            path, self._include = json.loads(answer.stdout.splitlines()[-1])
        except (OSError, ValueError, IndexError, subprocess.CalledProcessError):
            raise UsageError(
                f"--python {python} does not run as a Python. Name one, such as .venv/bin/python."
            ) from None
        self._path = [entry for entry in path if os.path.isabs(entry)]
        self._environ = environ
        self._search = Search()
        self._refusals: list[Check] = []
        installed = installed_runtimes(self._path, users_value(TRITON_HIP, environ))
        self._users = [User(" and ".join(each.modules) or each.folder, each) for each in installed]
        self._users += self._wheels(installed)

    def check_root(self) -> Iterator[Check]:
        root, asked = self._search.root, self._environ.get("ROCM_PATH")
        if root:
            yield ok("root", f"{root.folder} (ROCm {root.release or 'of unknown release'})")
        elif self._environ.get(FORCED_ROOT):
            yield problem("root", self._search.explain().strip(), "Correct it, or unset it.")
        elif not self._users:
            yield problem("root", "there is no ROCm, installed or in a wheel", "Run `rocmbundle fetch`.")
        if asked and not (
            root and os.path.realpath(os.path.expanduser(asked)) == os.path.realpath(root.folder)
        ):
            verdicts = [verdict for label, verdict in self._search.verdicts if label.startswith("$ROCM_PATH")]
            if verdicts:
                yield problem("$ROCM_PATH", f"{asked!r} {verdicts[0]}", "Correct it, or unset it.")
            elif not os.path.isdir(os.path.expanduser(asked)):
                yield problem("$ROCM_PATH", f"{asked!r} is not a folder", "Correct it, or unset it.")
            elif root:
                remedy = f"To use it, set ${FORCED_ROOT} to it; else unset it, so that compilers agree."
                yield problem("$ROCM_PATH", f"{asked} is shadowed by {root.folder}", remedy)

    def check_runtimes(self) -> Iterator[Check]:
        yield from self._refusals
        for user in self._users:
            if user.runtime.is_renamed:
                remedy = "Ask its makers for a wheel that `rocmbundle vendor` has repaired."
                yield problem(
                    "runtimes", f"{user.name} has {user.runtime},\nwhich is renamed and sees no GPU", remedy
                )
            elif user.runtime.library.soname is None:
                yield problem("runtimes", f"{user.runtime.path} is damaged", f"Install {user.name} again.")
            else:
                yield ok("runtimes", f"{user.name} uses {user.runtime}")
        for first, second in combinations(self._users, 2):
            if not (
                first.runtime.is_same(second.runtime) or first.runtime.is_renamed or second.runtime.is_renamed
            ):
                yield _check_pair(first, second)

    def check_gpus(self, gpus: Sequence[str]) -> Iterator[Check]:
        for runtime in self._runtimes():
            if gpus:
                remedy = "Use a build that was made with this GPU in --gpu."
                yield from check_gpu_data(
                    Root(os.path.dirname(runtime.folder)), sorted(set(gpus)), remedy=remedy
                )
            for gpu in dict.fromkeys(gpus):
                if _knows(runtime, gpu) is False:
                    remedy = "Use a build for a newer ROCm. For a Radeon, $HSA_OVERRIDE_GFX_VERSION may help."
                    yield problem("GPU", f"{runtime} does not know {gpu}", remedy)

    def check_triton(self) -> Iterator[Check]:
        package = find_package("triton", self._path)
        if package is None:
            yield skipped("Triton", "it is not installed")
            return
        lines = Path(package, "__init__.py").read_text(encoding="utf-8", errors="replace").splitlines()
        version = next(
            (line.partition("=")[2].strip("'\" ") for line in lines if line.startswith("__version__")), ""
        )
        problems = [
            problem(
                "Triton",
                f"{shortfall}\nIt is {version}, and would use {runtime.path}",
                "Use an older Triton, or a newer ROCm.",
            )
            for runtime in self._runtimes()
            if (shortfall := catalogue().triton_shortfall(version, runtime.release))
        ]
        if (named := users_value(TRITON_HIP, self._environ)) and not os.path.isfile(named):
            problems.append(
                problem("Triton", f"${TRITON_HIP} names {named!r}, which is no file", "Unset it.")
            )
        compilers = [self._environ["CC"]] if "CC" in self._environ else ["gcc", "clang"]
        if not any(shutil.which(name, path=self._environ.get("PATH")) for name in compilers):
            detail = f"it launches kernels through a C compiler, and there is no {' or '.join(compilers)}"
            problems.append(problem("Triton", detail, "Install gcc, or name a compiler in $CC."))
        if not os.path.isfile(f"{self._include}/Python.h"):
            problems.append(problem("Triton", f"it needs {self._include}/Python.h", "Install python3-dev."))
        yield from problems or [ok("Triton", f"{version} has a C compiler and Python.h")]

    def _runtimes(self) -> list[Runtime]:
        """Those of packages, or else that of the root."""
        runtimes = {user.runtime.folder: user.runtime for user in self._users}
        hip = self._search.root and self._search.root.find_library(HIP)
        return list(runtimes.values()) or ([Runtime(hip)] if hip else [])

    def _wheels(self, installed: Sequence[Runtime]) -> Iterator[User]:
        forced = (
            self._search.root.find_library(HIP)
            if self._environ.get(FORCED_ROOT) and self._search.root
            else None
        )
        patterns = (depth + POINTER for depth in ("*", "*/*"))
        pointers = {
            path: site for pattern in patterns for site in self._path for path in Path(site).glob(pattern)
        }
        for pointer, site in sorted(pointers.items()):
            name = str(pointer.parent.parent.relative_to(site)).replace("/", ".")
            file = pointer.with_name(NEEDS_FILE)
            needs = Needs(
                Root(bundle_of(str(pointer.parent), self._path)[0]),
                file.read_text("utf-8") if file.exists() else "",
            )
            try:
                if runtime := needs.own and needs.choose([], Runtime(forced) if forced else None, installed):
                    yield User(name, runtime, needs)
            except RocmBundleError as error:
                detail, _, remedy = str(error).rpartition("\n")
                self._refusals.append(problem("runtimes", f"{name} cannot be imported: {detail}", remedy))


def _check_pair(first: User, second: User) -> Check:
    """Each may be imported after the other only if it can take the other's runtime."""
    can_lead = [
        leader.name
        for leader, follower in ((first, second), (second, first))
        if follower.needs and not follower.needs.misfit(leader.runtime)
    ]
    both = f"{first.name} and {second.name}"
    if len(can_lead) == 2:
        return ok("runtimes", f"{both} share the runtime of whichever is imported first")
    if can_lead:
        return problem(
            "runtimes", f"{both} can share only the runtime of {can_lead[0]}", f"Import {can_lead[0]} first."
        )
    return problem(
        "runtimes", f"{both} cannot share a runtime, so only the first import can work", _ONE_RELEASE
    )


def _knows(runtime: Runtime, gpu: str) -> bool | None:
    """Going by comgr's table of targets. None when there is no telling."""
    comgr = runtime.find("libamd_comgr.so")
    if comgr is None:
        return None
    with open(comgr.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.find(f"amdhsa--{gpu}\0".encode()) >= 0:
            return True
        return False if data.find(b"amdhsa--gfx90a\0") >= 0 else None

"""The build hook against the backend that it wraps."""

import shutil
import sys
from pathlib import Path

from benchmarks.timing import Contender, compare
from standin import example

_CALL = "import os, {0} as backend; os.chdir('{1}'); backend.{2}('../out')"


def bench_hook(work: Path, runs: int, variables: dict[str, object]) -> None:
    hooked = shutil.copytree(example.SOURCE, work / "hooked")
    text = (hooked / "pyproject.toml").read_text().replace("setuptools.build_meta", "rocmbundle.backend")
    table = '[tool.rocmbundle]\nbackend = "setuptools.build_meta"\n'
    (hooked / "pyproject.toml").write_text(text + table)
    shutil.copytree(example.SOURCE, work / "unhooked")
    build = 'rm -rf "$1/build"; "$0" -m pip wheel -q --no-index --no-build-isolation "./$1" -w'
    variables = {**variables, "ROCM_PATH": variables["ROCMBUNDLE_ROOT"]}
    contenders = [
        Contender(label, ["bash", "-ec", f"{build} {rest}", sys.executable, folder], variables)
        for label, folder, rest in (
            ("pip wheel, then auditwheel", "unhooked", "dist; auditwheel repair dist/*.whl -w out"),
            ("pip wheel, with the build hook", "hooked", "out"),
            ("pip wheel alone", "unhooked", "dist"),
        )
    ]
    compare("From source to a finished wheel", contenders, work, runs)

    for hook in ("build_sdist", "build_editable"):
        contenders = [
            Contender(backend, [sys.executable, "-c", _CALL.format(backend, folder, hook)], variables)
            for backend, folder in (("setuptools.build_meta", "unhooked"), ("rocmbundle.backend", "hooked"))
        ]
        compare(hook, contenders, work, runs)

"""The real stand-in with a rocBLAS of many small files, for the benchmark. It needs rpmbuild."""

import random
import tempfile
from functools import partial
from pathlib import Path

from standin import layout, real, signing
from standin.compiler import compile_c
from standin.repository import Rpm, write_repository
from standin.rpmbuild import build_rpm
from standin.store import stored

_GPUS = ("gfx906", "gfx908", "gfx90a", "gfx1030", "gfx1100")
_MEAN_SIZE = 8000


def stand_in(count: int) -> Path:
    sources = ("many_files", "rpmbuild", "real", "layout", "repository")
    return stored(f"files-{count}", partial(_build, count), sources, signing.public_key().read_bytes())


def _build(count: int, folder: Path) -> None:
    rocm, system = real.packages()
    (comgr,) = (rpm for rpm in rocm if rpm.name == "comgr")
    code = max((each for each in comgr.members.values() if isinstance(each, bytes)), key=len)
    with tempfile.TemporaryDirectory() as scratch:
        files = {"librocblas.so.0": compile_c(Path(scratch, "librocblas.so.0"), "").read_bytes()}
    chance = random.Random(count)
    for number in range(count):
        start, size = chance.randrange(len(code) - 2 * _MEAN_SIZE), chance.randrange(2 * _MEAN_SIZE)
        files[f"rocblas/library/Type_{number}_{chance.choice(_GPUS)}.co"] = code[start : start + size]
    members = {f"opt/rocm-{real.RELEASE}/lib/{name}": data for name, data in files.items()}
    write_repository(
        folder / f"amd/rocm/el8/{real.RELEASE}/main",
        [*rocm, Rpm("rocblas", "2.46.0", comgr.release, members)],
        build=partial(build_rpm, payload="w2.xzdio"),
    )
    layout.write_almalinux(folder / "almalinux", system)

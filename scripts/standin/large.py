"""The real stand-in at the size of AMD's and AlmaLinux's servers, for the benchmark. It needs rpmbuild.

Its rocm-llvm has 264 MB of real machine code before lld and as much after it. el8 has the packages in
single-block xz, el9 in blocks, and jammy as debs with gzip. AlmaLinux's index has 20,000 packages.
"""

import gzip
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

from standin import layout, real, signing
from standin.apt import write_apt
from standin.repository import Rpm, primary_xml, record, write_index, write_repository
from standin.rpmbuild import build_rpm
from standin.store import stored

_FILLERS = ("flang-new", "llc", "llvm-dwarfdump", "opt")
_PACKAGE_COUNT = 20_000


def stand_in() -> Path:
    sources = ("large", "rpmbuild", "real", "layout", "repository", "apt")
    return stored("large", _build, sources, signing.public_key().read_bytes())


def _build(folder: Path) -> None:
    rocm, system = real.packages()
    members = {rpm.name: rpm.members for rpm in rocm}
    code = max((each for each in members["comgr"].values() if isinstance(each, bytes)), key=len)
    members["rocm-llvm"].update({f"opt/rocm-{real.RELEASE}/llvm/bin/{name}": code for name in _FILLERS})
    for place, payload in (("el8", "w2.xzdio"), ("el9", "w2T2.xzdio")):
        write_repository(
            folder / f"amd/rocm/{place}/{real.RELEASE}/main", rocm, build=partial(build_rpm, payload=payload)
        )
    debs = [replace(rpm, compression="Gzip", members=dict(sorted(rpm.members.items()))) for rpm in rocm]
    write_apt(folder / f"amd/rocm/apt/{real.RELEASE}", "jammy", debs)
    layout.write_almalinux(folder / "almalinux", system)
    _pad_index(folder / "almalinux/8/AppStream/x86_64/os")


def _pad_index(folder: Path) -> None:
    """Most packages have a few dozen dependencies, and one in 200 has a kernel's 20,000."""
    choice = random.Random(0)
    (primary,) = folder.glob("repodata/*primary*")
    text = gzip.decompress(primary.read_bytes()).decode()
    records = [text[text.index("<package ") : text.rindex("</metadata>")]]
    for number in range(_PACKAGE_COUNT):
        symbols = (f"kernel(symbol_{choice.getrandbits(32):x})" for _ in range(20_000 * (number % 200 == 0)))
        needs = (f"libfiller{choice.randrange(5000)}.so.1()(64bit)" for _ in range(choice.randrange(60)))
        provides = (f"libfiller{number}.so.1()(64bit)", *symbols)
        rpm = Rpm(f"filler{number}", "1.0", "1.el8", provides=provides, requires=tuple(needs))
        records.append(record(rpm, f"Packages/{rpm.file_name}", rpm.name.encode()))
    write_index(folder, gzip.compress(primary_xml(records), 6))

"""`fetch` against a shell script, and against the limit that the network and xz set."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from rpm_rs import PackageMetadata

from benchmarks.timing import Contender, Targets, apart, compare, run_once
from standin import large, real, signing
from standin.server import Server, serve

RATE = 50e6
_PEERS_PROGRAMS = ("curl", "rpm2cpio", "cpio", "rpmbuild", "dpkg-deb", "xz")
_UNPACK = {".rpm": "rpm2cpio ../package | cpio -idm", ".deb": "dpkg-deb -x ../package ."}
_DECODE = """
from rocmbundle.repo.decompression import decompressed
with open("payload.xz", "rb") as file:
    for _ in decompressed(iter(lambda: file.read(1 << 20), b"")): pass
"""


@dataclass
class Case:
    """One build on one server. Making it fills a cache, and the folder `there` with its bundle."""

    server: Server
    folder: Path
    distro: str
    work: Path
    component: str = ""

    def __post_init__(self) -> None:
        self.variables = {
            "ROCMBUNDLE_ROCM": real.RELEASE,
            "ROCMBUNDLE_DISTRO": self.distro,
            "ROCMBUNDLE_COMPONENT": self.component,
            "ROCMBUNDLE_OS_LIBS": "repo",
            "ROCMBUNDLE_MIRROR": f"{self.server.url}/amd",
            "ROCMBUNDLE_OS_MIRROR": f"{self.server.url}/almalinux",
            "ROCMBUNDLE_KEY": signing.public_key(),
        }
        shutil.rmtree(self.work / "warm", ignore_errors=True)
        self.server.requests.clear()
        run_once(self.ours("", "--force", dest="there", warm=True), self.work)
        self.paths = [self.folder / path[1:] for path in self.server.requests]
        self.packages = [path for path in self.paths if path.suffix in _UNPACK]

    def ours(self, label: str, *options: str, dest: str = "out", warm: bool = False) -> Contender:
        cache = {"ROCMBUNDLE_CACHE": self.work / "warm"} if warm else {}
        return Contender(
            label, ["rocmbundle", "fetch", "--dest", dest, *options], {**self.variables, **cache}
        )

    def peer(self) -> Contender:
        """It is given the URLs, and does not read an index, check, relocate or hash anything."""
        steps = (
            f"curl -sSf {self.server.url}/{path.relative_to(self.folder)} -o ../package; "
            + _UNPACK[path.suffix]
            for path in self.packages
        )
        tool = "dpkg-deb -x" if self.distro == "jammy" else "rpm2cpio | cpio"
        return Contender(f"curl, then {tool}", ["bash", "-ec", "; ".join(["mkdir out", "cd out", *steps])])

    def decoding(self) -> list[Contender]:
        largest = max(self.packages, key=lambda path: path.stat().st_size)
        with largest.open("rb") as package, (self.work / "payload.xz").open("wb") as payload:
            package.seek(PackageMetadata.open(str(largest)).package_segment_offsets().payload)
            shutil.copyfileobj(package, payload)
        return [
            Contender(
                "the largest alone, xz --test", ["xz", "--test", "-T1", "--ignore-check", "payload.xz"]
            ),
            Contender("the largest alone, our decoder", [sys.executable, "-c", _DECODE]),
        ]

    def transfer_seconds(self) -> float:
        return sum(path.stat().st_size for path in self.paths if path.exists()) / (
            self.server.rate or float("inf")
        )


def fetch_bundle(work: Path) -> None:
    """Put the real stand-in's bundle into work/bundle."""
    with serve(real.stand_in()) as server:
        Case(server, real.stand_in(), "el8", work)
    (work / "there").rename(work / "bundle")


def can_time_fetch() -> bool:
    if missing := [name for name in _PEERS_PROGRAMS if not shutil.which(name)]:
        print(f"\nfetch is not timed: that needs {', '.join(missing)}.")
    return not missing


def bench_fetch(work: Path, runs: int) -> list[str]:
    """Return the targets that were missed."""
    if not can_time_fetch():
        return []
    apart(large.stand_in)
    targets = Targets()
    with serve(large.stand_in()) as server:
        _single_block(Case(server, large.stand_in(), "el8", work), runs, targets)
        for distro, title in (("el9", "multi-block xz"), ("jammy", "debs with gzip")):
            case = Case(server, large.stand_in(), distro, work)
            for rate, network in ((None, "loopback"), (RATE, "50 MB/s")):
                server.rate = rate
                peer, ours = compare(
                    f"{title}, {network}", [case.peer(), case.ours("rocmbundle fetch")], work, runs
                )
                if rate:
                    print(f"  The transfer alone takes {case.transfer_seconds():.2f} s.")
                if distro == "el9":
                    targets.at_least(f"speed with {title}, {network}", peer.wall / ours.wall, 2)
                targets.memory(ours)
            server.rate = None
    with serve(real.stand_in()) as server:
        case = Case(server, real.stand_in(), "el8", work)
        compare("A small rocm-llvm, loopback", [case.peer(), case.ours("rocmbundle fetch")], work, runs)
    return targets.missed


def _single_block(case: Case, runs: int, targets: Targets) -> None:
    cold = case.ours("rocmbundle fetch")
    api = Contender(
        "rocmbundle.fetch()",
        [sys.executable, "-c", "import rocmbundle; rocmbundle.fetch(dest='out')"],
        cold.variables,
    )
    for rate, network, others in ((RATE, "50 MB/s", []), (None, "loopback", [api])):
        case.server.rate = rate
        contenders = [case.peer(), cold, *case.decoding(), *others]
        peer, ours, xz, decoder, *_ = compare(f"Single-block xz, {network}", contenders, case.work, runs)
        limit = max(min(xz.wall, decoder.wall), case.transfer_seconds())
        targets.at_most(f"time over the limit, {network}", ours.wall / limit, 1.15)
        targets.at_least(f"speed with single-block xz, {network}", peer.wall / ours.wall, 1.7)
        targets.memory(ours)

    warm = case.ours("warm cache, new destination", warm=True)
    contenders = [
        warm,
        case.ours("the same, --offline", "--offline", warm=True),
        case.ours("already there", dest="there", warm=True),
        Contender("bare Python", [sys.executable, "-c", "pass"]),
    ]
    again, _, there, bare = compare("Fetching again", contenders, case.work, 3 * runs)
    targets.at_least("speed of a warm cache over a cold one", ours.wall / again.wall, 10)
    targets.at_most("seconds over bare Python when already there", there.wall - bare.wall, 0.15)

    contenders = [
        Contender("rocmbundle lock, warm cache", ["rocmbundle", "lock"], warm.variables),
        Contender(
            "rocmbundle.lock()",
            [sys.executable, "-c", "import rocmbundle; rocmbundle.lock()"],
            warm.variables,
        ),
        Contender("rocmbundle lock --check", ["rocmbundle", "lock", "--check"], warm.variables),
        case.ours("fetch --locked, warm cache", "--locked", warm=True),
        case.ours("fetch --locked, already there", "--locked", dest="there", warm=True),
    ]
    compare("With a lock", contenders, case.work, 3 * runs)
    os.remove(case.work / "rocmbundle.lock")

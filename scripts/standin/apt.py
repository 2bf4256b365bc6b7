"""Real debs and apt indexes, made from the same descriptions as the RPMs."""

import gzip
import hashlib
import io
import lzma
import tarfile
from collections.abc import Callable, Iterable
from pathlib import Path

from rocmbundle.repo.decompression import zstd
from standin import signing
from standin.repository import HardLink, Link, Rpm, mode_of

CODECS: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "Gzip": (".gz", lambda data: gzip.compress(data, 1, mtime=0)),
    "Xz": (".xz", lambda data: lzma.compress(data, preset=0)),
    "Zstd": (".zst", zstd.compress),
    "NONE": ("", bytes),
}


def deb_bytes(package: Rpm) -> bytes:
    suffix, pack = CODECS[package.compression]
    control = _tar({"control": _control(package).encode()})
    return ar(
        {
            "debian-binary": b"2.0\n",
            "control.tar.gz": gzip.compress(control, mtime=0),
            f"data.tar{suffix}": pack(_tar(package.members)),
        }
    )


def ar(parts: dict[str, bytes]) -> bytes:
    return b"!<arch>\n" + b"".join(
        f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
        for name, data in parts.items()
    )


def write_apt(
    folder: Path,
    suite: str,
    packages: Iterable[Rpm],
    *,
    flat: bool = False,
    clearsign: Callable[[str], bytes] = signing.clearsign,
) -> None:
    """`flat` gives the pool of the amdrocm servers, with no folder for each package."""
    stanzas = []
    for package in packages:
        name, data = _name(package), deb_bytes(package)
        place = "pool/main" if flat else f"pool/main/{name[0]}/{name}"
        path = f"{place}/{name}_{package.version}-{package.release}_amd64.deb"
        (folder / place).mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
        checksum = hashlib.sha256(data).hexdigest()
        stanzas.append(f"Filename: {path}\nSize: {len(data)}\nSHA256: {checksum}\n{_control(package)}")
    write_suite(folder / "dists" / suite, "\n".join(stanzas).encode(), clearsign)


def write_suite(folder: Path, listing: bytes, clearsign: Callable[[str], bytes] = signing.clearsign) -> None:
    forms = {
        "main/binary-amd64/Packages": listing,
        "main/binary-amd64/Packages.gz": gzip.compress(listing, mtime=0),
    }
    (folder / "main/binary-amd64").mkdir(parents=True, exist_ok=True)
    release = f"Origin: a stand-in\nSuite: {folder.name}\nComponents: main proprietary\n"
    for title, algorithm in (("MD5Sum", "md5"), ("SHA1", "sha1"), ("SHA256", "sha256")):
        release += f"{title}:\n"
        for name, data in forms.items():
            (folder / name).write_bytes(data)
            release += f" {hashlib.new(algorithm, data).hexdigest()} {len(data):>16} {name}\n"
    (folder / "Release").write_text(release)
    (folder / "InRelease").write_bytes(clearsign(release))


def _name(package: Rpm) -> str:
    return package.name.replace("-devel", "-dev")


def _control(package: Rpm) -> str:
    return (
        f"Package: {_name(package)}\nArchitecture: amd64\nMaintainer: rocmbundle\n"
        f"Description: A stand-in\n Package: not-a-field\nVersion: {package.version}-{package.release}\n"
    )


def _tar(members: dict[str, bytes | Link | HardLink]) -> bytes:
    """Unlike cpio, tar has the data of a hard-linked file under its first name."""
    buffer = io.BytesIO()
    first_names: dict[str, str] = {}
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, member in members.items():
            info, data = tarfile.TarInfo(f"./{name}"), b""
            if isinstance(member, Link):
                info.type, info.linkname = tarfile.SYMTYPE, member.target
            elif isinstance(member, HardLink) and first_names.setdefault(member.group, name) != name:
                info.type, info.linkname = tarfile.LNKTYPE, f"./{first_names[member.group]}"
            else:
                data = member.data if isinstance(member, HardLink) else member
                info.size, info.mode = len(data), mode_of(data)
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()

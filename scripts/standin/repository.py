"""Real RPMs and yum indexes."""

import gzip
import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import quoteattr

from rpm_rs import BuildConfig, CompressionType, FileOptions, PackageBuilder, RpmFormat

from standin import signing

_BUILD_TIME = 1_700_000_000


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class HardLink:
    """Names with the same data and group are hard links to one another."""

    data: bytes
    group: str


@dataclass
class Rpm:
    name: str
    version: str
    release: str
    members: dict[str, bytes | Link | HardLink] = field(default_factory=dict)
    provides: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    arch: str = "x86_64"
    compression: str = "Xz"
    sign: Callable[[bytes], bytes] | None = signing.sign_header
    format: str = "V4"  # V6 has the payload that V4 has only with a file of 4 GiB

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.release}.{self.arch}.rpm"

    def to_bytes(self) -> bytes:
        builder = PackageBuilder(self.name, self.version, "NOASSERTION", self.arch, "a stand-in")
        builder.release(self.release)
        compression = getattr(CompressionType, self.compression)
        level = {} if self.compression == "NONE" else {"compression_level": 2}  # el8's own xz level
        builder.using_config(
            BuildConfig(
                format=getattr(RpmFormat, self.format),
                compression=compression,
                source_date=_BUILD_TIME,
                **level,
            )
        )
        for name, member in self.members.items():
            if isinstance(member, Link):
                builder.with_symlink(FileOptions.symlink(f"/{name}", member.target))
            else:
                data, group = (member.data, member.group) if isinstance(member, HardLink) else (member, None)
                builder.with_file_contents(
                    data, FileOptions.new(f"/{name}", permissions=mode_of(data), hardlink=group)
                )
        package = builder.build()
        if self.sign:
            package.apply_signature(self.sign(package.header_bytes()))
        return package.to_bytes()


def write_repository(
    folder: Path,
    rpms: Iterable[Rpm],
    *,
    below: str = "",
    pack: Callable[[bytes], bytes] = lambda data: gzip.compress(data, mtime=0),
    suffix: str = ".gz",
    build: Callable[[Rpm], bytes] = Rpm.to_bytes,
) -> None:
    """Write the packages into folder/below, and their index as createrepo does."""

    def publish(rpm: Rpm) -> str:
        data = build(rpm)
        (folder / below / rpm.file_name).write_bytes(data)
        return record(rpm, below + rpm.file_name, data)

    (folder / below).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        write_index(folder, pack(primary_xml(list(pool.map(publish, rpms)))), suffix)


def write_index(folder: Path, packed: bytes, suffix: str = ".gz") -> None:
    checksum = hashlib.sha256(packed).hexdigest()
    location = f"repodata/{checksum}-primary.xml{suffix}"
    (folder / "repodata").mkdir(parents=True, exist_ok=True)
    (folder / location).write_bytes(packed)
    (folder / "repodata/repomd.xml").write_text(f"""<?xml version="1.0" encoding="UTF-8"?>
<repomd xmlns="http://linux.duke.edu/metadata/repo" xmlns:rpm="http://linux.duke.edu/metadata/rpm">
  <revision>{_BUILD_TIME}</revision>
  <data type="primary_db">
    <checksum type="sha256">{"0" * 64}</checksum>
    <location href="repodata/primary.sqlite.bz2"/>
  </data>
  <data type="primary">
    <checksum type="sha256">{checksum}</checksum>
    <open-checksum type="sha256">{"0" * 64}</open-checksum>
    <location href="{location}"/>
    <size>{len(packed)}</size>
  </data>
</repomd>
""")


def primary_xml(records: list[str]) -> bytes:
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<metadata xmlns="http://linux.duke.edu/metadata/common" '
        f'xmlns:rpm="http://linux.duke.edu/metadata/rpm" packages="{len(records)}">\n'
        f"{''.join(records)}</metadata>\n"
    ).encode()


def record(rpm: Rpm, location: str, data: bytes) -> str:
    def entries(names: Iterable[str]) -> str:
        return "".join(f"      <rpm:entry name={quoteattr(name)}/>\n" for name in names)

    return f"""<package type="rpm">
  <name>{rpm.name}</name>
  <arch>{rpm.arch}</arch>
  <version epoch="0" ver="{rpm.version}" rel="{rpm.release}"/>
  <checksum type="sha256" pkgid="YES">{hashlib.sha256(data).hexdigest()}</checksum>
  <summary>A stand-in &lt;package&gt;</summary>
  <description>Not the real {rpm.name}.</description>
  <packager>rocmbundle</packager>
  <time file="{_BUILD_TIME}" build="{_BUILD_TIME}"/>
  <size package="{len(data)}" installed="0" archive="0"/>
  <location href={quoteattr(location)}/>
  <format>
    <rpm:license>NOASSERTION</rpm:license>
    <rpm:provides>
{entries([rpm.name, *rpm.provides])}    </rpm:provides>
    <rpm:requires>
{entries(["libc.so.6()(64bit)", *rpm.requires])}    </rpm:requires>
  </format>
</package>
"""


def unpack(rpms: Iterable[Rpm], folder: Path) -> None:
    """Lay the packages out below a folder, as rpm would below /."""
    for rpm in rpms:
        for name, member in rpm.members.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(member, Link):
                path.symlink_to(member.target)
            else:
                data = member.data if isinstance(member, HardLink) else member
                path.write_bytes(data)
                path.chmod(mode_of(data))


def mode_of(data: bytes) -> int:
    return 0o755 if data.startswith((b"\x7fELF", b"#!")) else 0o644

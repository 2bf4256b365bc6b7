"""RPMs made by rpm's own tool, whose xz streams have AMD's check (SHA-256) and, with threads, blocks."""

import subprocess
import tempfile
from pathlib import Path

from rpm_rs import Package

from standin.repository import Rpm, unpack

_SPEC = """
Name: {rpm.name}
Version: {rpm.version}
Release: {rpm.release}
Summary: A stand-in
License: NOASSERTION
AutoReqProv: no
%description
%install
cp -al {tree}/opt %{{buildroot}}
%files
/opt/*
"""


def build_rpm(rpm: Rpm, payload: str, **macros: object) -> bytes:
    """Of the members below opt/. `payload` is in rpm's notation: w2.xzdio is what el8 uses."""
    with tempfile.TemporaryDirectory() as scratch:
        unpack([rpm], Path(scratch, "tree"))
        Path(scratch, "spec").write_text(_SPEC.format(rpm=rpm, tree=f"{scratch}/tree"))
        macros |= {"_topdir": scratch, "_binary_payload": payload, "_build_id_links": "none"}
        macros |= {"__os_install_post": "%{nil}", "debug_package": "%{nil}"}
        options = [f"--define={name} {value}" for name, value in macros.items()]
        subprocess.run(["rpmbuild", "-bb", *options, f"{scratch}/spec"], check=True, capture_output=True)
        package = Package.open(str(next(Path(scratch).rglob("*.rpm"))))
    package.apply_signature(rpm.sign(package.header_bytes()))
    return package.to_bytes()

"""The CycloneDX document that says what was put into a wheel (PEP 770). docs/formats.md describes it."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from rocmbundle.model.content import Digest
from rocmbundle.model.package import Package
from rocmbundle.model.purl import Purl
from rocmbundle.model.records import explaining_damage
from rocmbundle.wheel.name import WheelName
from rocmbundle.wheel.reader import Wheel

FILE_NAME = "sboms/rocmbundle.cdx.json"
_ALGORITHMS = {"sha1": "SHA-1", "sha256": "SHA-256", "sha384": "SHA-384", "sha512": "SHA-512"}
_MAKERS = {"rocm": "amd", "os": "almalinux"}


@dataclass(frozen=True)
class Origin:
    """A package that files came from."""

    purl: Purl
    url: str | None = None
    checksum: str | None = None

    @classmethod
    def of_download(cls, package: Package, server_url: str) -> Origin:
        kind = "deb" if package.path.endswith(".deb") else "rpm"
        purl = Purl(kind, _MAKERS.get(package.repository), package.name, package.version)
        return cls(purl, f"{server_url}/{quote(package.path)}", package.checksum)


def earlier_origins(wheel: Wheel) -> dict[str, Origin]:
    """By member, as the document of an earlier run has them."""
    if f"{wheel.dist_info}/{FILE_NAME}" not in wheel.members:
        return {}
    with explaining_damage(lambda cause: wheel.invalid(f"its {FILE_NAME} is damaged ({cause})")):
        entries = json.loads(wheel.dist_info_text(FILE_NAME))["components"]
        return {file["name"]: _origin(entry) for entry in entries for file in entry["components"]}


def make_sbom(
    name: WheelName, origins: Mapping[str, Origin], digests: Mapping[str, Digest], maker: str
) -> bytes:
    """`maker` is our version. With no date and no serial number, the same input gives the same bytes."""
    files: dict[Origin, list[str]] = {}
    for path in sorted(origins):
        files.setdefault(origins[path], []).append(path)
    entries = [
        _entry(origin, files[origin], digests) for origin in sorted(files, key=lambda each: str(each.purl))
    ]
    own = _identity(Purl("pypi", None, name.project, name.version))
    tool = {"type": "application", "name": "rocmbundle", "version": maker}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": own, "tools": {"components": [tool]}},
        "components": entries,
        "dependencies": [{"ref": own["bom-ref"], "dependsOn": [entry["bom-ref"] for entry in entries]}],
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def _identity(purl: Purl) -> dict[str, Any]:
    version = {"version": purl.version} if purl.version else {}
    return {"type": "library", "bom-ref": str(purl), "name": purl.name, **version, "purl": str(purl)}


def _entry(origin: Origin, names: Collection[str], digests: Mapping[str, Digest]) -> dict[str, Any]:
    entry = _identity(origin.purl)
    if origin.checksum:
        entry["hashes"] = _hashes(origin.checksum)
    if origin.url:
        entry["externalReferences"] = [{"type": "distribution", "url": origin.url}]
    entry["components"] = [
        {"type": "file", "name": name, "hashes": _hashes(f"sha256:{digests[name].sha256.hex()}")}
        for name in names
    ]
    return entry


def _hashes(checksum: str) -> list[dict[str, str]]:
    algorithm, _, digits = checksum.partition(":")
    return [{"alg": _ALGORITHMS[algorithm], "content": digits}]


def _origin(entry: Any) -> Origin:
    names = {title: name for name, title in _ALGORITHMS.items()}
    urls = (each["url"] for each in entry.get("externalReferences", ()))
    checksums = (f"{names[each['alg']]}:{each['content']}" for each in entry.get("hashes", ()))
    return Origin(Purl.parse(entry["purl"]), next(urls, None), next(checksums, None))

"""Where the files that go into a wheel come from."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Mapping

from rocmbundle.bundle.closure import public_name
from rocmbundle.bundle.credits import LICENCE
from rocmbundle.bundle.planned_file import PlannedFile
from rocmbundle.model.errors import listing
from rocmbundle.model.purl import Purl
from rocmbundle.model.sources import generation_of, system
from rocmbundle.model.tarball import AOTRITON
from rocmbundle.runtime import Release
from rocmbundle.wheel import sbom

log = logging.getLogger(__name__)


def origins_of(files: Mapping[str, PlannedFile], release: Release | None) -> dict[str, sbom.Origin]:
    """Of those that are vendored. Warns of binaries whose package has no licence text."""
    origins = {name: _origin(file, release) for name, file in files.items() if file.found}
    licensed = {origin.purl.name for name, origin in origins.items() if files[name].reason == LICENCE}
    if lacking := [
        public_name(posixpath.basename(name))
        for name, origin in origins.items()
        if files[name].elf and not any(system().accompanies(each, origin.purl.name) for each in licensed)
    ]:
        log.warning(
            "found no licence text for:\n%s\nAdd it to your project before you publish.", listing(lacking)
        )
    return origins


def _origin(file: PlannedFile, release: Release | None) -> sbom.Origin:
    """The URL is that of the package's home, never a mirror's."""
    if file.package is None:
        return sbom.Origin(file.purl or Purl("generic", None, "rocm", str(release) if release else None))
    if file.package.repository == AOTRITON:  # only the user knows its home
        return sbom.Origin(
            Purl("generic", None, file.package.name, file.package.version), None, file.package.checksum
        )
    is_rocm = file.package.repository == "rocm"
    server = generation_of(release).server if release and is_rocm else system().server
    return sbom.Origin.of_download(file.package, server.url)

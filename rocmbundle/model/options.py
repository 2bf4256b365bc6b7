"""The settings of a run. An argument beats a variable, which beats [tool.rocmbundle]."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rocmbundle.model.errors import unknown_name
from rocmbundle.model.gpus import Gpus
from rocmbundle.model.tarball import Tarball
from rocmbundle.model.toml import read_toml
from rocmbundle.model.values import PARSERS
from rocmbundle.runtime import Release
from rocmbundle.runtime.errors import UsageError
from rocmbundle.runtime.places import is_planted

log = logging.getLogger(__name__)

_PLACES = ("mirror", "os-mirror", "key", "ldpaths", "backend-path", "aotriton")
_OTHER_VARIABLES = {
    "rocm": ["ROCM_VERSION"],
    "plat": ["AUDITWHEEL_PLAT"],
    "zip-compression-level": ["AUDITWHEEL_ZIP_COMPRESSION_LEVEL"],
}


@dataclass(frozen=True)
class Options:
    """Checked settings. None or empty means that the user left the choice to us."""

    rocm: Release | None = None
    component: tuple[str, ...] = ()
    gpu: Gpus | None = None
    aotriton: tuple[Tarball, ...] = ()
    distro: str | None = None
    mirror: str | None = field(default=None, repr=False)  # may hold a password
    os_libs: str | None = None
    os_mirror: str | None = field(default=None, repr=False)
    key: tuple[str, ...] = ()
    no_signatures: bool = False
    locked: bool = False
    offline: bool = False
    package: str | None = None
    shared: str | None = None
    exclude: tuple[str, ...] = ()
    inject: bool = True
    plat: str | None = None
    only_plat: bool = False
    update_tags: bool = True
    disable_isa_ext_check: bool = False
    strip: bool = False
    zip_compression_level: int | None = None
    lib_sdir: str = ".libs"
    ldpaths: tuple[str, ...] = ()
    max_size: int | None = None
    backend: str | None = None
    backend_path: tuple[str, ...] = ()


def gather_options(project: Path, environ: Mapping[str, str], **arguments: object) -> Options:
    """Merge the three sources. Raises UsageError, which names the source of a bad value."""
    pyproject = project / "pyproject.toml"
    table = _read_table(pyproject)
    values = {}
    for key, parse in PARSERS.items():
        name = key.replace("-", "_")
        variables = [f"ROCMBUNDLE_{name.upper()}", *_OTHER_VARIABLES.get(key, ())]
        sources = [
            (f"--{key}: ", arguments.get(name), Path()),
            *(
                (f"${variable}: ", environ.get(variable, "").strip() or None, Path())
                for variable in variables
            ),
            (f"{pyproject}: tool.rocmbundle.{key}: ", table.get(key), project),
        ]
        for label, value, base in sources:
            if value is not None:
                try:
                    values[name] = _anchor(parse(value), base) if key in _PLACES else parse(value)
                except UsageError as error:
                    raise UsageError(f"{label}{error}") from None
                if label.startswith("$ROCM_VERSION"):  # AMD's container images set it
                    log.info("$ROCM_VERSION asks for ROCm %s.", values[name])
                break
    return Options(**values)


def _read_table(pyproject: Path) -> dict[str, object]:
    if not pyproject.is_file() or is_planted(str(pyproject)):
        return {}
    tools = read_toml(pyproject).get("tool", {})
    table = tools.get("rocmbundle", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise UsageError(f"{pyproject}: tool.rocmbundle must be a table")
    for key in table:
        if key not in PARSERS:
            raise UsageError(f"{pyproject}: [tool.rocmbundle]: {unknown_name('key', key, PARSERS)}")
    return table


def _anchor(place: Any, base: Path) -> Any:
    """A path in pyproject.toml is relative to that file, not to wherever the command runs."""
    if isinstance(place, tuple):
        return tuple(_anchor(each, base) for each in place)
    if isinstance(place, Tarball):
        return replace(place, folder=_anchor(place.folder, base))
    return place if "://" in place else str(base / os.path.expanduser(place))

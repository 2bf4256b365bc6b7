"""Reading TOML files."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from rocmbundle.runtime.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path} as TOML in UTF-8: {error}") from None

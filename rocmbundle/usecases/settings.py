"""Where a run's settings come from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from rocmbundle.model.options import Options, gather_options
from rocmbundle.runtime.places import project_folder

StrPath = str | os.PathLike[str]
Words = str | Sequence[str]


def current_options(**arguments: object) -> Options:
    """The arguments, over this process's variables, over the current project's pyproject.toml."""
    return gather_options(Path(project_folder()), os.environ, **arguments)

"""Why does this machine or environment not run kernels?"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from rocmbundle.checks.check import Check
from rocmbundle.checks.environment import Environment
from rocmbundle.checks.machine import Machine, gfx_name
from rocmbundle.model.errors import explaining_os_errors


@explaining_os_errors("look at this machine")
def diagnose(python: str, environ: Mapping[str, str], top: Path = Path("/")) -> tuple[Check, ...]:
    """It loads no library and imports no package."""
    machine, environment = Machine(top), Environment(python, environ)
    override, gpus = machine.check_override(environ)
    return (
        *machine.check_driver(),
        *override,
        *environment.check_root(),
        *environment.check_runtimes(),
        *environment.check_gpus(list(map(gfx_name, gpus))),
        *environment.check_triton(),
    )

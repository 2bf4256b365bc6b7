"""Printing what `verify` and `doctor` have found."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict

from rocmbundle.checks.check import Check
from rocmbundle.cli.terminal import show
from rocmbundle.runtime import RocmBundleError


def show_checks(checks: Sequence[Check], *, as_json: bool) -> int:
    """Returns the number of problems."""
    count = sum(check.status == "problem" for check in checks)
    report = {"problems": count, "checks": list(map(asdict, checks))}
    if as_json:
        print(json.dumps(report), flush=True)
    else:
        show("\n".join(map(str, checks)), sys.stdout)
    return count


def fail_on(count: int) -> None:
    if count:
        raise RocmBundleError(f"found {count} problem{'s' * (count > 1)}.")

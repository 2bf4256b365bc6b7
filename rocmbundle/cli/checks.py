"""Printing what `verify` and `doctor` have found."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict

from rocmbundle.checks.check import Check
from rocmbundle.runtime import RocmBundleError


def show_checks(checks: Sequence[Check], *, as_json: bool) -> int:
    """Returns the number of problems."""
    count = sum(check.status == "problem" for check in checks)
    report = {"problems": count, "checks": list(map(asdict, checks))}
    print(json.dumps(report) if as_json else "\n".join(map(str, checks)), flush=True)
    return count


def fail_on(count: int) -> None:
    if count:
        raise RocmBundleError(f"found {count} problem{'s' * (count > 1)}.")

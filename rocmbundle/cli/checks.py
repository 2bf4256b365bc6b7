"""Printing what `verify` and `doctor` have found."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict

from rocmbundle.checks.check import Check
from rocmbundle.runtime import RocmBundleError


def show_checks(checks: Sequence[Check], *, as_json: bool) -> None:
    """Raises RocmBundleError after that, if one is a problem."""
    count = sum(check.status == "problem" for check in checks)
    report = {"problems": count, "checks": list(map(asdict, checks))}
    print(json.dumps(report, indent=2) if as_json else "\n".join(map(str, checks)), flush=True)
    if count:
        raise RocmBundleError(f"found {count} problem{'s' * (count > 1)}.")

"""The outcome of looking at one thing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rocmbundle.model.errors import printable
from rocmbundle.runtime import RocmBundleError


@dataclass(frozen=True)
class Check:
    status: Literal["ok", "skipped", "problem"]
    topic: str
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        lines = [*self.detail.splitlines(), *filter(None, [self.remedy and f"-> {self.remedy}"])]
        return f"{self.status:8} {self.topic}: " + "\n         ".join(map(printable, lines))


class FindingsError(RocmBundleError):
    """Some of `checks` have found a problem."""

    def __init__(self, checks: tuple[Check, ...]) -> None:
        super().__init__("\n".join(str(check) for check in checks if check.status == "problem"))
        self.checks = checks


def ok(topic: str, detail: str) -> Check:
    return Check("ok", topic, detail)


def skipped(topic: str, why: str) -> Check:
    return Check("skipped", topic, why)


def problem(topic: str, detail: str, remedy: str) -> Check:
    return Check("problem", topic, detail, remedy)


def or_ok(problems: Iterable[Check], topic: str, detail: str) -> list[Check]:
    return list(problems) or [ok(topic, detail)]

"""Reading the JSON and TOML files that rocmbundle itself writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rocmbundle.runtime.errors import UsageError

T = TypeVar("T")


def typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} is not of type {kind.__name__}")
    return value


@contextmanager
def explaining_damage(make_error: Callable[[str], Exception]) -> Iterator[None]:
    """Turn whatever a file of the wrong shape raises into one error, made from the cause."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, UsageError) as error:
        raise make_error(f"it lacks {error}" if isinstance(error, KeyError) else str(error)) from None

"""The run-time package inside a wheel, and the call that starts it."""

from __future__ import annotations

import codecs
import tokenize
from collections.abc import Iterator
from pathlib import Path

from rocmbundle import runtime
from rocmbundle.model.errors import WheelError

RUNTIME_PACKAGE = "_rocmbundle"
_LAYOUT_TOKENS = (tokenize.ENCODING, tokenize.COMMENT, tokenize.NL)


def runtime_files() -> dict[str, Path]:
    """The files to copy into a package, by their path in it."""
    return {
        f"{RUNTIME_PACKAGE}/{path.name}": path for path in sorted(Path(runtime.__file__).parent.glob("*.py"))
    }


def inject_activation(source: bytes, bundle: str, label: str) -> bytes:
    """Put the call into an __init__.py, as early as Python allows. `bundle` is relative to that file."""
    body = source.removeprefix(codecs.BOM_UTF8)
    lines = body.splitlines(keepends=True)
    try:
        count = _preamble_length(lines)
    except (tokenize.TokenError, SyntaxError, ValueError) as error:
        raise WheelError(
            f"{label} is not valid Python: {error.args[0]}. Fix it, or pass --no-inject."
        ) from None
    newline = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
    before, after = b"".join(lines[:count]), b"".join(lines[count:])
    if before and not before.endswith((b"\n", b"\r")):
        before += newline
    # ASCII alone, since the file may be in any encoding.
    call = (
        f"from .{RUNTIME_PACKAGE} import activate_bundle as _activate_rocm; "
        f"_activate_rocm(__file__, {bundle!a})  # added by rocmbundle"
    )
    return source[: len(source) - len(body)] + before + call.encode() + newline + after


def _preamble_length(lines: list[bytes]) -> int:
    """How many lines must stay first: leading comments, the docstring and the __future__ imports.

    Only those are read, and not parsed, since the rest may be in the syntax of a newer Python.
    """
    count = None
    for statement in _logical_lines(lines):
        words = [token.string for token in statement]
        first = statement[: words.index(";") if ";" in words else -1]
        is_docstring = count is None and all(
            token.type == tokenize.STRING or token.string in ("(", ")") for token in first
        )
        if not (is_docstring or words[:2] == ["from", "__future__"]):
            return statement[0].start[0] - 1 if count is None else count
        count = statement[-1].end[0]
    return len(lines) if count is None else count


def _logical_lines(lines: list[bytes]) -> Iterator[list[tokenize.TokenInfo]]:
    statement = []
    for token in tokenize.tokenize((line.rstrip(b"\r\n") + b"\n" for line in lines).__next__):
        if token.type not in _LAYOUT_TOKENS:
            statement.append(token)
        if token.type == tokenize.NEWLINE:
            yield statement
            statement = []

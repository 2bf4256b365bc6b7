"""The run-time package inside a wheel, and the call that starts it."""

from __future__ import annotations

import codecs
import posixpath
import re
import tokenize
from collections.abc import Iterator
from pathlib import Path

from rocmbundle import runtime
from rocmbundle.model.content import Content
from rocmbundle.model.errors import WheelError
from rocmbundle.runtime.choice import NEEDS_FILE
from rocmbundle.runtime.places import BUNDLE_POINTER

RUNTIME_PACKAGE = "_rocmbundle"
POINTER = f"/{RUNTIME_PACKAGE}/{BUNDLE_POINTER}"  # after a package's path, it tells that it has the module
_CALL = f"{RUNTIME_PACKAGE} import activate_bundle as _activate_rocm; _activate_rocm()  # added by rocmbundle"
_BYTECODE = re.compile(r"(.*/)?__pycache__/([^./]+)\.[^/]*\.pyc")
_LAYOUT_TOKENS = (tokenize.ENCODING, tokenize.COMMENT, tokenize.NL)


def runtime_files(package: str, bundle: str, needs: str, shared: str = "") -> dict[str, Content]:
    """The run-time module as a part of the package, the way from there to the bundle, and its needs."""
    folder, home = f"{package}/{RUNTIME_PACKAGE}", Path(runtime.__file__).parent
    way = posixpath.relpath(f"/{bundle}", f"/{folder}") + (shared and f"\0{shared}")
    return {
        **{f"{folder}/{path.relative_to(home)}": Content.of_file(path) for path in home.rglob("*.py")},
        package + POINTER: Content.of_bytes(way.encode()),
        f"{folder}/{NEEDS_FILE}": Content.of_bytes(needs.encode(errors="replace")),
    }


def inject_activation(source: bytes, label: str, package: str = "") -> bytes:
    """Put the call into a module, as early as Python allows. `package` has the run-time module."""
    if _CALL.encode() in source:
        return source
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
    return source[: len(source) - len(body)] + before + f"from {package}.{_CALL}".encode() + newline + after


def source_of_bytecode(path: str) -> str | None:
    """Python may take a cached .pyc with no look at its source."""
    match = _BYTECODE.fullmatch(path)
    return match and f"{match[1] or ''}{match[2]}.py"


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

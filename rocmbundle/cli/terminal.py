"""Text that suits a terminal's width. In a file or a pipe it stays as it is."""

from __future__ import annotations

import os
import re
import textwrap
from typing import TextIO

_COMMAND = re.compile("`[^`]*`")


def width_of(stream: TextIO) -> int | None:
    try:
        return os.get_terminal_size(stream.fileno()).columns or None
    except (OSError, ValueError):
        return None


def show(text: str, stream: TextIO) -> None:
    width = width_of(stream)
    lines = [wrapped(line, width) for line in text.split("\n")] if width else [text]
    stream.write("".join(f"{line}\n" for line in lines))
    stream.flush()


def wrapped(line: str, width: int) -> str:
    """Never inside a path or a command in backquotes, so that they can be copied."""
    start = re.match(r"(?:ok|skipped|problem) +| *(?:-> )?", line)
    joined = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), line)
    indent = " " * (start.end() if start else 0)
    filled = textwrap.fill(
        joined, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return filled.replace("\0", " ")

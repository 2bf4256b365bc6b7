"""Opening a file, with any patches over it, as ELF."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rocmbundle.model.content import Content
from rocmbundle.runtime.elf.image import Image


@contextmanager
def open_image(content: Content, label: str) -> Iterator[Image | None]:
    with content.reading() as read:
        yield Image.parse(read, content.size, label)

"""typing.NamedTuple, without the import of typing, which takes longer than all the rest of an activation."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple
else:
    from collections import namedtuple

    class _Fields(type):
        def __new__(cls, name, bases, body):
            return (
                namedtuple(name, body["__annotations__"])
                if bases
                else super().__new__(cls, name, bases, body)
            )

    NamedTuple = _Fields("NamedTuple", (), {})

__all__ = ["NamedTuple"]

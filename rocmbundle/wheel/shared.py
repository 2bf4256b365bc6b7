"""The wheels that `pack` makes, as other wheels see them: their names, extras and requirements."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from rocmbundle.model.errors import WheelError
from rocmbundle.model.gpus import is_for, names_in_path
from rocmbundle.model.manifests import Component, catalogue
from rocmbundle.runtime import Release
from rocmbundle.runtime.places import BUNDLE_FOLDER
from rocmbundle.wheel.injection import POINTER
from rocmbundle.wheel.reader import Wheel, open_wheel

if TYPE_CHECKING:
    from packaging.requirements import Requirement

GENERATOR = "rocmbundle pack"
EVERYTHING, EVERY_GPU = "all", "all-gpus"
CORE = ""


def package_of(project: str) -> str:
    return project.replace("-", "_")


def bundle_folder(project: str) -> str:
    return f"{package_of(project)}/{BUNDLE_FOLDER}"


def group_of(path: str) -> str:
    """Files of one group are installed together. All but CORE come only with an extra."""
    return _component_by_folder().get(path.partition("/")[0]) or "-".join(names_in_path(path))


@cache
def _component_by_folder() -> dict[str, str]:
    return {
        place.partition("/")[0]: each.name
        for each in catalogue().components.values()
        for place in (*each.tools.values(), *each.folders.values())
    }


def extras(
    groups: Collection[str], components: Iterable[Component], targets: Iterable[str]
) -> dict[str, list[str]]:
    """The groups behind each. A math library has none, but lets an installer warn of one that is absent."""
    return {
        **{each.name: [each.name] * (each.name in groups) for each in components if not each.is_runtime},
        **{target: [group for group in groups if is_for(group, [target])] for target in targets},
        EVERY_GPU: [group for group in groups if names_in_path(group)],
        EVERYTHING: [group for group in groups if group != CORE],
    }


def requirement(
    project: str, release: Release, components: Collection[Component], targets: Iterable[str] | None
) -> str:
    names = [component.name for component in components if not component.is_runtime]
    if any(component.is_math for component in components):
        names += [EVERY_GPU] if targets is None else targets
    listed = f"[{','.join(sorted(names))}]" if names else ""
    return f"{project}{listed}=={release.exact()}"


def with_requirement(wheel: Wheel, text: str) -> bytes:
    """Its METADATA. The line goes after the first, which cannot be inside a header of several lines."""
    first, newline, rest = wheel.dist_info_text("METADATA").partition("\n")
    if not (newline and first.lower().startswith("metadata-version:")):
        raise wheel.invalid("its METADATA does not start with Metadata-Version")
    ending = "\r\n" if first.endswith("\r") else "\n"
    return f"{first}\nRequires-Dist: {text}{ending}{rest}".encode()


def is_packed(wheel: Wheel) -> bool:
    return wheel.headers("WHEEL").get("Generator", "").startswith(GENERATOR)


def shared_package(wheel: Wheel) -> str | None:
    """The package whose ROCm it uses, if `vendor --shared` has made it."""
    pointers = (name for name in wheel.members if name.endswith(POINTER))
    return (
        next((wheel.read(name).partition(b"\0")[2].decode(errors="replace") for name in pointers), "") or None
    )


def required_wheels(
    wheel: Wheel, stack: ExitStack, asked: Collection[str] = (EVERYTHING,)
) -> Iterator[Wheel]:
    """The wheels of `pack` that come with it, from its own folder. Raises WheelError if one is not there."""
    package, is_part = shared_package(wheel), is_packed(wheel)
    taken = set()
    for needed in _requirements(wheel):
        name = package_of(canonicalize_name(needed.name))
        is_asked = not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in asked)
        pins = [each.version for each in needed.specifier if each.operator == "=="]
        if name in taken or not (pins and is_asked and (is_part or name == package)):
            continue
        taken.add(name)
        start = f"{name}-{pins[0]}-"
        found = (path for path in sorted(wheel.path.parent.glob("*.whl")) if path.name.startswith(start))
        if (path := next(found, None)) is None:
            raise WheelError(
                f"{wheel.path} requires {needed.name}=={pins[0]}, which is not in its folder.\n"
                "Put the wheels of `rocmbundle pack` beside it."
            )
        yield (other := stack.enter_context(open_wheel(path)))
        if not is_part:
            if lacking := needed.extras - {*other.headers("METADATA").get_all("Provides-Extra", [])}:
                raise WheelError(
                    f"{wheel.path} requires {', '.join(sorted(lacking))}, which {path.name} does not offer.\n"
                    "Run `rocmbundle pack` again, and add to its --component or --gpu."
                )
            yield from required_wheels(other, stack, needed.extras)


def _requirements(wheel: Wheel) -> list[Requirement]:
    from packaging.requirements import InvalidRequirement, Requirement  # slow to import

    try:
        return [Requirement(name + rest) for name, rest in wheel.requirements]
    except InvalidRequirement as error:
        raise wheel.invalid(f"one of its requirements is not valid ({str(error).splitlines()[0]})") from None

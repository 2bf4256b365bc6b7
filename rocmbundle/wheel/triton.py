"""Wheels that are, or require, Triton."""

from __future__ import annotations

from contextlib import suppress

from rocmbundle.model.manifests import catalogue
from rocmbundle.runtime import Release
from rocmbundle.wheel.reader import Wheel


def uses_triton(wheel: Wheel) -> bool:
    return not catalogue().triton_projects.isdisjoint({wheel.name.project, *dict(wheel.requirements)})


def triton_shortfall(wheel: Wheel, release: Release | None) -> str | None:
    """Why a Triton that the wheel is, or allows, cannot launch kernels through that HIP."""
    projects = catalogue().triton_projects
    if wheel.name.project in projects:
        return catalogue().triton_shortfall(wheel.name.version, release)
    for text in (text for name, text in wheel.requirements if name in projects):
        from packaging.requirements import InvalidRequirement, Requirement

        with suppress(InvalidRequirement):
            allowed = Requirement(f"triton{text}").specifier
            bounds = [each.version.removesuffix(".*") for each in allowed]
            for version in allowed.filter(
                [*map(str, catalogue().triton_needs), *bounds, "999.0"], prereleases=True
            ):
                if shortfall := catalogue().triton_shortfall(version, release):
                    return shortfall
    return None

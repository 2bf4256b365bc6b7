"""Choosing the components and GPUs that suit a wheel."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from rocmbundle.bundle.linkage import Linkage
from rocmbundle.elf.offload import ANY_GPU, gpu_targets
from rocmbundle.model.gpus import Gpus, describe
from rocmbundle.model.manifests import Component, catalogue
from rocmbundle.model.options import Options
from rocmbundle.runtime.errors import UsageError
from rocmbundle.usecases.settings import Settings
from rocmbundle.wheel.reader import Wheel
from rocmbundle.wheel.scan import Scanned
from rocmbundle.wheel.triton import uses_triton

log = logging.getLogger(__name__)


def asked_components(names: Collection[str]) -> list[str]:
    """Those that can go into a wheel."""
    return [each.name for each in catalogue().components.values() if each.name in names and not each.tree]


def choose_components(
    wheel: Wheel, linkage: Linkage, options: Options, earlier: Collection[str]
) -> tuple[Component, ...]:
    """`earlier` are those of a bundle that is being replaced."""
    known = catalogue()
    linked = {name for need in linkage.rocm_needs if (name := known.component_of(need.name))}
    asked = asked_components({*options.component, *earlier})
    if for_builds := sorted(set(options.component) - set(asked)):
        log.info("Leaving out what serves only builds: %s.", ", ".join(for_builds))
    extra = asked or (known.default if uses_triton(wheel) or not linked else ())
    if linked and not asked and uses_triton(wheel):
        log.info("Adding what Triton needs. To choose for yourself, pass --component.")
    components = known.expand([*linked, *extra])
    names = [component.name for component in components]
    for library in sorted(linkage.excluded):
        if known.component_of(library) in names:
            raise UsageError(
                f"{library} is excluded, yet its component {known.component_of(library)} would be bundled. "
                "Narrow --exclude, or name only the other components, as in --component lld."
            )
    if not extra and (left_out := ",".join(name for name in known.default if name not in names)):
        log.info("Leaving out what the wheel does not link to.\nTo have it, pass --component %s.", left_out)
    return components


def with_gpus_of_wheel(members: Mapping[str, Scanned], settings: Settings) -> Settings:
    """As if --gpu named those that the wheel has code for, if it has any."""
    found = {
        target for name, member in members.items() if member.copy for target in gpu_targets(member.copy, name)
    }
    if not found or ANY_GPU in found:
        log.info(
            "The wheel has no code for particular GPUs, so it gets --gpu %s.", describe(settings.gpus.targets)
        )
        return settings
    log.info(
        "The wheel has code for %s, and gets their data. Pass --gpu to choose.", ", ".join(sorted(found))
    )
    return replace(settings, options=replace(settings.options, gpu=Gpus.of_targets(found)))

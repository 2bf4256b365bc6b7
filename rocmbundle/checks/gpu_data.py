"""Whether the math libraries of a bundle have their data for some GPUs."""

from __future__ import annotations

import os
from collections.abc import Collection

from rocmbundle.bundle.description import Description
from rocmbundle.bundle.gpu_data import data_gaps
from rocmbundle.checks.check import Check, ok, problem, skipped
from rocmbundle.model.gpus import targets_of
from rocmbundle.model.manifests import catalogue
from rocmbundle.runtime import Root

_TOPIC = "GPU data"


def check_gpu_data(root: Root, gpus: Collection[str], *, remedy: str) -> list[Check]:
    """As in a build, only the required data of a component that was asked for counts as a problem."""
    description = Description.read(root.path)
    if description is None or not description.recipe.has_math:
        return []
    paths = [path for path in description.digests if os.path.isfile(f"{root.folder}/{path}")]
    held = (
        each
        for each in catalogue().components.values()
        if each.is_math and root.find_library(each.libraries[0])
    )
    groups = list(map(targets_of, gpus))
    return [
        problem(_TOPIC, str(gap), remedy)
        if gap.is_required and gap.component in description.recipe.components
        else skipped(_TOPIC, f"{gap}, which it can do without")
        for component in held
        for gap in data_gaps(root, component, paths, groups)
    ] or [ok(_TOPIC, f"the math libraries have theirs for {', '.join(gpus)}")]

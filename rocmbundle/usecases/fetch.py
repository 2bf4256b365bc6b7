"""Fill a folder with a bundle."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from rocmbundle.bundle.description import Description
from rocmbundle.bundle.folder import check_replaceable, clear_leftovers, is_whole, write_folder
from rocmbundle.model.errors import explaining_os_errors
from rocmbundle.model.lock import Lock
from rocmbundle.model.progress import Progress, format_size, no_progress
from rocmbundle.model.recipe import Recipe
from rocmbundle.runtime import Root
from rocmbundle.runtime.places import BUNDLE_FOLDER, project_folder
from rocmbundle.usecases.settings import Order, Settings, SourceOptions, StrPath

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)


@explaining_os_errors("fetch ROCm")
def fetch(
    *,
    dest: StrPath | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **source: Unpack[SourceOptions],
) -> Root:
    """Write a bundle to `dest`, by default the project's third_party/rocm, unless it already holds that one.

    The arguments are the options of `rocmbundle fetch`. Raises RocmBundleError and leaves `dest` as it was,
    also when that holds a file which `fetch` did not write.
    """
    settings = Settings.current(source)
    root = Root(os.path.join(project_folder(), BUNDLE_FOLDER) if dest is None else os.path.expanduser(dest))
    folder = Path(os.path.realpath(root.folder))  # a link to the folder stays a link
    order = settings.order()
    lock = settings.lock_for(order)
    clear_leftovers(folder)
    if not force and holds(folder, order.recipe, lock, settings):
        log.info("%s already holds ROCm %s.", root.folder, order.recipe.release)
    else:
        fill(folder, order, lock, settings, progress)
    return root


def fill(folder: Path, order: Order, lock: Lock | None, settings: Settings, progress: Progress) -> None:
    from rocmbundle.usecases.download import downloaded_plan  # takes longer than finding it already there

    if (held := check_replaceable(folder)) and held.recipe != order.recipe:
        log.info(
            "Replacing the bundle in %s, which is that of `%s`.", folder, held.recipe.as_command("fetch")
        )
    with downloaded_plan(order, settings, lock, progress) as (_, plan):
        write_folder(plan, folder)
    size = format_size(sum(file.content.size for file in plan.files.values()))
    log.info("Fetched ROCm %s (%s): %s.", order.recipe.release, ", ".join(order.recipe.components), size)


def holds(folder: Path, recipe: Recipe, lock: Lock | None, settings: Settings) -> bool:
    held = Description.read(folder)
    if held is None or held.recipe != recipe or not is_whole(folder, held):
        return False
    if not (held.signatures_checked or settings.options.no_signatures):
        log.info("%s was fetched with no check of signatures, so it is fetched again.", folder)
        return False
    return lock is None or held.keeps_to(lock)

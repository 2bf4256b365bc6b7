"""Fill a folder with a bundle."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from rocmbundle.bundle.folder import check_replaceable, holds, write_folder
from rocmbundle.bundle.plan import Recipe, plan_bundle
from rocmbundle.model.errors import explaining_os_errors
from rocmbundle.model.manifests import catalogue, newest_release
from rocmbundle.model.progress import Progress, format_size, no_progress
from rocmbundle.runtime import Root
from rocmbundle.runtime.places import BUNDLE_FOLDER, project_folder
from rocmbundle.usecases.settings import StrPath, Words, current_options

log = logging.getLogger(__name__)


@explaining_os_errors("fetch ROCm")
def fetch(
    *,
    dest: StrPath | None = None,
    force: bool = False,
    rocm: str | None = None,
    component: Words | None = None,
    distro: str | None = None,
    mirror: StrPath | None = None,
    os_libs: str | None = None,
    os_mirror: StrPath | None = None,
    progress: Progress = no_progress,
) -> Root:
    """Write a bundle to `dest`, by default the project's third_party/rocm, unless it already holds that one.

    The arguments are the options of `rocmbundle fetch`. Raises RocmBundleError and leaves `dest` as it was,
    also when that holds a file which `fetch` did not write.
    """
    options = current_options(
        rocm=rocm, component=component, distro=distro, mirror=mirror, os_libs=os_libs, os_mirror=os_mirror
    )
    root = Root(os.path.join(project_folder(), BUNDLE_FOLDER) if dest is None else os.path.expanduser(dest))
    folder = Path(os.path.realpath(root.folder))  # a link to the folder stays a link
    release = options.rocm or newest_release()
    if options.rocm is None:
        log.info("Taking ROCm %s, the newest known release. Pass --rocm to choose another.", release)
    components = catalogue().expand(options.component or catalogue().default)
    recipe = Recipe.of_download(release, components, options)
    if not force and holds(folder, recipe):
        log.info("%s already holds ROCm %s.", root.folder, recipe.release)
        return root

    # Imported here, since they take longer to import than the answer above takes to give.
    from rocmbundle.repo.cache import Cache
    from rocmbundle.usecases.download import downloaded_supply

    cache = Cache(os.environ)
    with cache.lock(str(folder)):
        check_replaceable(folder)
    with downloaded_supply(release, components, options, progress) as supply:
        plan = plan_bundle(supply, components)
        with cache.lock(str(folder)):
            write_folder(plan, folder)
    size = format_size(sum(file.content.size for file in plan.files.values()))
    log.info("Fetched ROCm %s (%s): %s.", recipe.release, ", ".join(recipe.components), size)
    return root

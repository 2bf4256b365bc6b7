"""Supplies that need the network: ROCm's packages, and system libraries from a distribution."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rocmbundle.bundle.host import Host
from rocmbundle.bundle.plan import Recipe
from rocmbundle.bundle.supply import Supply, SystemLibraries
from rocmbundle.model.manifests import Component, fill, generation_of, known_releases, suggest_release, system
from rocmbundle.model.options import Options
from rocmbundle.model.package import Package
from rocmbundle.model.progress import Progress
from rocmbundle.repo.cache import Cache, Unpacked
from rocmbundle.repo.client import Client
from rocmbundle.repo.mirror import open_mirror
from rocmbundle.repo.rocm import download_components
from rocmbundle.repo.system import download_libraries
from rocmbundle.runtime import Release, Root

log = logging.getLogger(__name__)


@contextmanager
def downloaded_supply(
    release: Release, components: Sequence[Component], options: Options, progress: Progress
) -> Iterator[Supply]:
    """A root made of the components' packages. It lasts as long as the block."""
    recipe = Recipe.of_download(release, components, options)
    generation = generation_of(release)
    if release.exact() not in known_releases():
        log.warning(
            "ROCm %s is not a known release; asking the server. %s", release, suggest_release(release)
        )
    folders = [fill(folder, release) for folder in generation.distro(options.distro).folders]
    mirror = open_mirror(options.mirror or generation.server, "--mirror")
    with ExitStack() as stack:
        # Entered first, so that the distribution's large indexes arrive while ROCm downloads.
        libraries = (
            stack.enter_context(repo_libraries(options, progress)) if recipe.os_libs == "repo" else None
        )
        with Client("rocm", mirror, [folders], Cache(os.environ), progress) as client:
            packages = download_components(client, generation, release, components)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rocmbundle-")))
        owners = _assemble_root(folder, packages, release)
        yield Supply(Root(folder), libraries or Host(os.environ).as_system(), recipe.distro, owners)


@contextmanager
def repo_libraries(options: Options, progress: Progress) -> Iterator[SystemLibraries]:
    distribution = system()
    mirror = open_mirror(options.os_mirror or distribution.server, "--os-mirror")
    folders = [[folder] for folder in distribution.folders]
    with Client("os", mirror, folders, Cache(os.environ), progress) as client:
        yield SystemLibraries(
            kind="repo",
            find=lambda needs: download_libraries(client, distribution, [need.name for need in needs]),
            miss=f"in no package of {distribution.name}",
        )


def _assemble_root(folder: Path, packages: Sequence[Unpacked], release: Release) -> dict[str, Package]:
    """Lay out links to the cached files, so that packages are read just like an installed root."""
    files = {name: (each.package, source) for each in packages for name, source in each.files.items()}
    # All folders first: no name can then be made to pass through a link.
    for parent in {(folder / name).parent for name in (*files, ".info/version")}:
        parent.mkdir(parents=True, exist_ok=True)
    (folder / ".info/version").write_text(str(release.exact()), encoding="ascii")
    for name, (_, source) in files.items():
        (folder / name).symlink_to(source)
    return {name: package for name, (package, _) in files.items()}

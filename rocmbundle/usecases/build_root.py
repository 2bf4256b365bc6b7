"""The ROCm that a build runs against."""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from rocmbundle.model.errors import BundleError, LockError, explaining_os_errors
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.progress import Progress
from rocmbundle.repo.cache import Cache
from rocmbundle.runtime import Root, RootNotFoundError
from rocmbundle.runtime.errors import UsageError
from rocmbundle.runtime.search import Search
from rocmbundle.usecases.environment import root_variables
from rocmbundle.usecases.fetch import fill, holds
from rocmbundle.usecases.root_choice import Choice, announce
from rocmbundle.usecases.settings import Settings

log = logging.getLogger(__name__)


@contextmanager
def root_for_build(settings: Settings, progress: Progress, *, download: bool) -> Iterator[Root | None]:
    """The first root with the components that `fetch` would take, or else a bundle in the cache.

    Without `download`, it is None where that would take a download or be an error.
    """
    if not download:
        root = None
        with suppress(LockError, RootNotFoundError, UsageError):
            choice = _choose(settings)
            root = choice.root() or _cached_bundle(choice, settings, None)
        yield root
    elif root := (choice := _choose(settings)).root():
        announce(root)
        yield root
    else:
        with Cache(os.environ).in_use():
            yield _cached_bundle(choice, settings, progress)


def _choose(settings: Settings) -> Choice:
    return Choice(catalogue().expand(settings.named_components or catalogue().default), (), settings)


def _cached_bundle(choice: Choice, settings: Settings, progress: Progress | None) -> Root | None:
    """With no `progress` it is not made. Its path stays the same, for editable builds and compiler caches."""
    order, _ = choice.download
    pins = choice.lock.to_toml() if choice.lock else b""
    key = f"{order.recipe} {settings.options.no_signatures} {pins!r}"
    cache = Cache(os.environ)
    folder = cache.place("bundles", key) / "rocm"

    def is_ready() -> bool:
        with suppress(BundleError):
            return holds(folder, order.recipe, choice.lock, settings)
        return False

    if progress is None:
        return Root(folder) if is_ready() else None
    with cache.entry("bundles", key, f"ROCm {order.recipe.release}"), explaining_os_errors("fetch ROCm"):
        if not is_ready():
            choice.announce_download()
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder, order, choice.lock, settings, progress)
    announce(Root(folder))
    return Root(folder)


def build_variables(root: Root | None, environ: Mapping[str, str]) -> dict[str, str]:
    """None of them overrides the user's $ROCM_PATH, or hides an installed compiler of that release."""
    if root is None:
        return {}
    if chosen := environ.get("ROCM_PATH"):
        if os.path.realpath(os.path.expanduser(chosen)) != os.path.realpath(root.folder):
            log.warning("$ROCM_PATH leads the build to %s, but the wheel gets %s.", chosen, root.folder)
            return {}
    elif compiler := Search(release=root.release, need=["hipcc"], objection=_unless_installed).root:
        return _some_variables(compiler, environ, "CMAKE_PREFIX_PATH", "PATH")  # /opt/rocm may be another
    programs = ["PATH"] if root.find_tool("hipcc") else []
    return _some_variables(root, environ, "ROCM_PATH", "CMAKE_PREFIX_PATH", *programs)


def _some_variables(root: Root, environ: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: value for name, value in root_variables(root, environ).items() if name in names}


def _unless_installed(root: Root) -> str | None:
    return "is a bundle" if root.is_portable() else None

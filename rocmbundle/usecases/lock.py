"""Write rocmbundle.lock, or find out whether it is stale."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rocmbundle.model.errors import LockError, explaining_os_errors, listing
from rocmbundle.model.files import write_whole
from rocmbundle.model.lock import RELOCK, Lock
from rocmbundle.model.package import Package
from rocmbundle.model.progress import Progress, no_progress
from rocmbundle.repo.client import Client
from rocmbundle.repo.rocm import choose_packages, rocm_client
from rocmbundle.repo.system import system_client
from rocmbundle.usecases.download import accessing, downloaded_plan
from rocmbundle.usecases.settings import Order, Settings, SourceOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)


@explaining_os_errors("lock ROCm")
def lock(*, check: bool = False, progress: Progress = no_progress, **source: Unpack[SourceOptions]) -> Path:
    """Pin the packages that `fetch` would take now in the project's rocmbundle.lock, and return its path.

    With `check` nothing is written, and a lock that is missing or stale raises RocmBundleError. The other
    arguments are the options of `rocmbundle lock`.
    """
    settings = Settings.current(source)
    # Only the argument: `locked = true` in pyproject.toml must not stand in the way of locking again.
    if check or source.get("locked"):
        _check(settings.required_lock(), settings.order(), settings, progress)
    else:
        _write(_resolve(settings.order(), settings, progress), settings)
    return settings.lock_path


def _resolve(order: Order, settings: Settings, progress: Progress) -> Lock:
    """Only the binaries tell which system libraries they need, so the packages are downloaded."""
    with downloaded_plan(order, settings, None, progress) as (supply, plan):
        sonames: defaultdict[Package, set[str]] = defaultdict(set)
        for package in (*supply.packages, *(file.package for file in plan.files.values())):
            if package:
                sonames[package].update(package.sonames)
        packages = (replace(package, sonames=tuple(names)) for package, names in sonames.items())
        return Lock(order.recipe, tuple(packages), plan.host_files())


def _write(new: Lock, settings: Settings) -> None:
    write_whole(Path(os.path.realpath(settings.lock_path)), [new.to_toml()])
    before = {package.name: package for package in (settings.lock.packages if settings.lock else ())}
    for name in sorted(before.keys() - {package.name for package in new.packages}):
        log.info("%s: removed", name)
    for package in sorted(new.packages) if before else ():
        if (old := before.get(package.name)) is None:
            log.info("%s: added %s", package.name, package.version)
        elif old != package:
            change = (
                "other bytes" if old.version == package.version else f"{old.version} -> {package.version}"
            )
            log.info("%s: %s", package.name, change)
    recipe = new.recipe
    log.info(
        "Locked ROCm %s (%s): %d packages.", recipe.release, ", ".join(recipe.components), len(new.packages)
    )
    if new.host_files:
        log.warning(
            "%d system files come from this machine, so --locked works only where they are the same. "
            "With --os-libs repo, a lock suits every machine.",
            len(new.host_files),
        )


def _check(lock: Lock, order: Order, settings: Settings, progress: Progress) -> None:
    differences = lock.differences(order.recipe, exact=True)
    if findings := differences or _changes(lock, order, settings, progress):
        remedy = f"To lock that, run `{order.recipe.as_command('lock')}`." if differences else RELOCK
        lines = listing([finding.replace("\n", "\n  ") for finding in findings], most=30)
        raise LockError(f"{settings.lock_path} is stale:\n{lines}\n{remedy}")
    log.info("The lock fits the settings." if settings.options.offline else "The lock is up to date.")


def _changes(lock: Lock, order: Order, settings: Settings, progress: Progress) -> list[str]:
    options = settings.options
    with accessing(options, lock, progress) as access:
        with rocm_client(order.build, options.mirror, access) as client:
            client.choose(partial(choose_packages, client, order.build, order.recipe.components, order.gpus))
            findings = _changes_at(client)
        with system_client(options.os_mirror, access) as client:
            return findings + _changes_at(client)


def _changes_at(client: Client) -> list[str]:
    if client.trust:
        for package in client.locked:
            client.trust.check_signer(package.signed_by, f"the lock's {package.name}")
    if client.locked and not client.is_online:
        log.info("Offline, so %d locked packages are not looked up on their server.", len(client.locked))
    return client.changes(client.locked) if client.locked and client.is_online else []

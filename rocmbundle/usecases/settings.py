"""Where a run's settings come from: arguments, variables, pyproject.toml, and then the lock."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

from rocmbundle.model.errors import LockError, listing
from rocmbundle.model.gpus import Gpus
from rocmbundle.model.lock import FILE_NAME, RELOCK, Lock
from rocmbundle.model.manifests import Component, catalogue
from rocmbundle.model.options import Options, gather_options
from rocmbundle.model.recipe import Recipe
from rocmbundle.model.sources import Build, newest_release
from rocmbundle.model.tarball import AOTRITON, Tarball
from rocmbundle.runtime import Release
from rocmbundle.runtime.places import project_folder

log = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]
Words = str | Sequence[str]


class SourceOptions(TypedDict, total=False):
    """The keywords that say which ROCm to use and where to get it."""

    rocm: str | None
    component: Words | None
    gpu: Words | None
    aotriton: Words | None
    distro: str | None
    mirror: StrPath | None
    os_libs: str | None
    os_mirror: StrPath | None
    key: StrPath | Sequence[StrPath] | None
    no_signatures: bool | None
    locked: bool | None
    offline: bool | None


class PackOptions(SourceOptions, total=False):
    """And those that say what any wheel must keep to."""

    max_size: str | int | None
    plat: str | None
    only_plat: bool | None
    zip_compression_level: int | None


class VendorOptions(PackOptions, total=False):
    """And those that say what to do with the user's wheel."""

    package: str | None
    shared: str | None
    exclude: Words | None
    inject: bool | None
    update_tags: bool | None
    disable_isa_ext_check: bool | None
    strip: bool | None
    lib_sdir: str | None
    ldpaths: StrPath | Sequence[StrPath] | None


@dataclass(frozen=True)
class Order:
    """A download that is asked for."""

    build: Build
    components: tuple[Component, ...]
    gpus: Gpus
    recipe: Recipe
    tarballs: tuple[Tarball, ...]


@dataclass(frozen=True)
class Settings:
    options: Options
    lock_path: Path
    lock: Lock | None

    @classmethod
    def current(cls, arguments: Mapping[str, object], keywords: type = SourceOptions) -> Settings:
        """The arguments, over this process's variables, over the current project's pyproject.toml."""
        if unknown := sorted(arguments.keys() - keywords.__annotations__.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        project = Path(project_folder())
        options = gather_options(project, os.environ, **arguments)
        if options.no_signatures:
            log.warning("Signatures are not checked, as --no-signatures asks. Checksums still are.")
        return cls(options, project / FILE_NAME, Lock.read(project / FILE_NAME))

    def order(self, components: Sequence[Component] = (), release: Release | None = None) -> Order:
        """What the options leave open is as in the lock; failing that, `release` and the defaults count."""
        options = self.options
        if self.lock:
            locked = self.lock.recipe
            usual = self.lock.build.distro.os_libs
            keeps_os_libs = options.distro in (None, locked.distro) or locked.os_libs != usual
            options = replace(
                options,
                rocm=options.rocm or locked.release,
                distro=options.distro or locked.distro,
                os_libs=options.os_libs or (locked.os_libs if keeps_os_libs else None),
            )
        if (release := options.rocm or release) is None:
            release = newest_release(distro=options.distro)
            log.info("Taking ROCm %s, the newest known on repo.radeon.com. Pass --rocm to choose.", release)
        build = Build.of(release, options.distro)
        chosen = tuple(components) or catalogue().expand(self.named_components or catalogue().default)
        os_libs = options.os_libs or build.distro.os_libs
        tarballs = self.tarballs(chosen)
        if not components:
            self.warn_of_idle_options(chosen)
        packages = [each.package for each in tarballs]
        recipe = Recipe.of(build.release, build.distro.name, os_libs, chosen, self.gpus, packages)
        return Order(build, chosen, self.gpus, recipe, tarballs)

    def warn_of_idle_options(self, components: Sequence[Component]) -> None:
        if self.options.aotriton and not self.tarballs(components):
            log.warning("--aotriton plays no part without --component aotriton.")
        if self.options.gpu and not any(component.is_math for component in components):
            log.info("--gpu plays no part, since only the math libraries have data for each GPU.")

    def tarballs(self, components: Sequence[Component]) -> tuple[Tarball, ...]:
        """Those that these components and the GPUs need."""
        is_asked = any(component.name == AOTRITON for component in components)
        return tuple(each for each in self.options.aotriton if is_asked and self.gpus.need(each.package.path))

    @property
    def named_components(self) -> tuple[str, ...]:
        return self.options.component or (self.lock.recipe.components if self.lock else ())

    @property
    def gpus(self) -> Gpus:
        return self.options.gpu or Gpus.of_targets(self.lock.recipe.gpus if self.lock else None)

    def required_lock(self) -> Lock:
        if self.lock is None:
            raise LockError(f"{self.lock_path} does not exist. Run `rocmbundle lock` to write it.")
        return self.lock

    def lock_for(self, order: Order) -> Lock | None:
        """The lock, if it covers the order. Under --locked, anything else is a LockError."""
        lock = self.required_lock() if self.options.locked else self.lock
        if lock is None or not (differences := lock.differences(order.recipe)):
            return lock
        remedy = f"To lock that, run `{lock.command_to_cover(order.recipe)}`."
        self.refuse_if_locked(f"does not fit what is asked for:\n{listing(differences)}", remedy)
        return None

    def locked_order(self, components: Sequence[Component]) -> tuple[Order | None, Lock | None]:
        """Neither unless the project has a lock, or must have one."""
        order = self.order(components) if self.lock or self.options.locked else None
        return order, self.lock_for(order) if order else None

    def refuse_if_locked(self, finding: str, remedy: str = RELOCK) -> None:
        """Under --locked a finding about the lock is an error, and otherwise a warning."""
        if self.options.locked:
            raise LockError(f"{self.lock_path} {finding}\n{remedy}")
        log.warning("%s %s\nGoing on all the same; --locked would stop here.", self.lock_path, finding)

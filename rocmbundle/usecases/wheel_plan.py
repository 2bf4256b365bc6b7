"""Deciding how a wheel changes. This writes only scratch files."""

from __future__ import annotations

import logging
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from rocmbundle.bundle.closure import Binary, public_name, read_binary
from rocmbundle.bundle.credits import LICENCE
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.linkage import Linkage
from rocmbundle.bundle.plan import Plan
from rocmbundle.bundle.planned_file import PlannedFile
from rocmbundle.elf.editor import Edit, apply_edit
from rocmbundle.model.content import Content
from rocmbundle.model.errors import WheelError, listing
from rocmbundle.model.package import Found
from rocmbundle.model.progress import Progress
from rocmbundle.model.purl import Purl
from rocmbundle.model.sources import generation_of, system
from rocmbundle.runtime import Release, Root
from rocmbundle.runtime.choice import ANY_RELEASE
from rocmbundle.runtime.elf.forwarder import make_forwarder
from rocmbundle.runtime.places import BUNDLE_FOLDER
from rocmbundle.usecases.held_rocm import Held, held_rocm, incomplete
from rocmbundle.usecases.rocm_for_wheel import choose_components, planned_bundle, with_gpus_of_wheel
from rocmbundle.usecases.settings import Settings
from rocmbundle.wheel import sbom, scripts, tags
from rocmbundle.wheel.injection import inject_activation, runtime_files
from rocmbundle.wheel.packages import Placement, graft_folder, place_bundle
from rocmbundle.wheel.reader import Wheel, installed_path, lands_elsewhere
from rocmbundle.wheel.scan import Scanned
from rocmbundle.wheel.triton import triton_shortfall, uses_triton

log = logging.getLogger(__name__)


@dataclass
class WheelPlan:
    """All that differs between the input and the output, by the names in the archive."""

    files: dict[str, PlannedFile] = field(default_factory=dict)
    removed: dict[str, str] = field(default_factory=dict)  # with the reason
    origins: dict[str, sbom.Origin] = field(default_factory=dict)  # of each vendored file, old or new
    bundle: Plan | None = None  # its files are among the others
    bundle_folder: str = ""
    platforms: tuple[str, ...] = ()


@contextmanager
def planned_wheel(
    wheel: Wheel,
    members: Mapping[str, Scanned],
    settings: Settings,
    built_with: Root | None,
    scratch: Path,
    progress: Progress,
) -> Iterator[WheelPlan]:
    """Its sources last as long as the block. The wheel forgets the members that the plan removes."""
    options = settings.options
    scanned = [_binary(wheel, name, member) for name, member in members.items() if member.elf]
    held = held_rocm(wheel, members, scanned, settings)
    earlier = sbom.earlier_origins(wheel)
    wheel.forget(held.removed)
    plan = WheelPlan(removed=dict(held.removed))
    plan.origins = {name: origin for name, origin in earlier.items() if name in wheel.members}

    copies = (scratch / f"copy-{number}" for number in count())
    strip = _stripper(copies) if options.strip else lambda source, _: source
    binaries = [
        binary if binary.label in held.kept else _prepared(binary, held, strip, next(copies), plan)
        for binary in scanned
        if binary.label in wheel.members
    ]
    elsewhere = {binary.path for binary in binaries if lands_elsewhere(installed_path(binary.label))}
    host = Host(os.environ, options.ldpaths)
    linkage = Linkage(binaries, elsewhere, graft_folder(wheel, options), options.exclude, host)
    with ExitStack() as stack:
        providers = {}
        if not held.kept:
            linked_paths = [need.needer.path for need in linkage.rocm_needs]
            placement = place_bundle(wheel, linked_paths, held.placement, options)
            components = choose_components(wheel, linkage, options, held.components)
            if options.gpu is None and any(component.is_math for component in components):
                settings = with_gpus_of_wheel(
                    {name: members[name] for name in members if name in wheel.members}, settings
                )
            bundle = stack.enter_context(
                planned_bundle(components, linkage.rocm_needs, settings, progress, held.release, built_with)
            )
            _add_bundle(plan, wheel, bundle, placement, _needs(wheel, linkage))
            if "hip" in bundle.recipe.components and (
                shortfall := triton_shortfall(wheel, bundle.recipe.release)
            ):
                log.warning("%s Pass a newer --rocm.", shortfall)
            providers = {name: f"{plan.bundle_folder}/{path}" for name, path in bundle.providers.items()}
        elif linkage.rocm_needs:
            raise incomplete(wheel, {need.name for need in linkage.rocm_needs})
        _add_linkage(plan, wheel, binaries, linkage, providers, strip)
        _add_origins(plan)

        elves = {binary.label: binary.elf for binary in binaries}
        elves |= {name: file.elf for name, file in plan.files.items() if file.elf and file.found}
        is_bundled = (
            name for name in elves if name in held.kept or name.startswith(f"{plan.bundle_folder}/")
        )
        bundled = {name: elves.pop(name) for name in list(is_bundled)}
        plan.platforms = tags.choose_platforms(wheel, elves, bundled, options)
        metadata = Content.of_bytes(tags.retagged_metadata(wheel, plan.platforms))
        plan.files[f"{wheel.dist_info}/WHEEL"] = PlannedFile(metadata, "the tags")
        yield plan


def _binary(wheel: Wheel, name: str, member: Scanned) -> Binary:
    """A program among the scripts is planned for where it would move to."""
    assert member.copy and member.elf  # noqa: PT018
    home = scripts.new_home(wheel, name) if member.elf.is_program else None
    return Binary(home or installed_path(name), name, Found(member.copy), member.elf)


def _stripper(copies: Iterator[Path]) -> Callable[[Path, str], Path]:
    from rocmbundle.elf.strip import stripped

    return lambda source, label: stripped(source, next(copies), label)


def _prepared(
    binary: Binary, held: Held, strip: Callable[[Path, str], Path], copy: Path, plan: WheelPlan
) -> Binary:
    """Stripped, which must come before any edit, and with ROCm's true names back in it."""
    source, reason = strip(binary.found.source, binary.label), "stripped"
    if renamed := {name: held.renamed[name] for name in binary.elf.needed if name in held.renamed}:
        apply_edit(source, Edit(binary.elf.search_path, renamed=renamed), binary.label).write_to(copy, 0o600)
        source, reason = copy, "links to ROCm by its true names"
    if source == binary.found.source:
        return binary
    plan.files[binary.label] = PlannedFile(Content.of_file(source), reason)
    return replace(binary, found=Found(source), elf=read_binary(source, binary.label))


def _needs(wheel: Wheel, linkage: Linkage) -> str:
    """What another runtime must have to stand in for the bundle's."""
    versions: dict[str, set[str]] = {}
    for need in linkage.rocm_needs:
        versions.setdefault(need.name, set()).update(need.versions)
    lines = [" ".join([name, *sorted(versions[name])]) for name in sorted(versions)]
    return "".join(f"{line}\n" for line in lines or [ANY_RELEASE] * uses_triton(wheel))


def _add_bundle(plan: WheelPlan, wheel: Wheel, bundle: Plan, placement: Placement, needs: str) -> None:
    plan.bundle, plan.bundle_folder = bundle, f"{placement.holder}/{BUNDLE_FOLDER}"
    folder = plan.bundle_folder
    files = {f"{folder}/{path}": file for path, file in bundle.files.items()}
    # A wheel holds no links, and a second copy of a library would be a second runtime.
    for path, target in bundle.bare_names.items():
        forwarder = Content.of_bytes(make_forwarder(posixpath.basename(path), target))
        files[f"{folder}/{path}"] = PlannedFile(forwarder, f"loads {target}", is_program=True)
    for package in placement.activators:
        runtime = runtime_files(package, folder, needs)
        files |= {path: PlannedFile(content, "the run-time module") for path, content in runtime.items()}
    names = wheel.installed_files
    if taken := [
        name for path, name in names.items() if path in files or f"{path}/".startswith(f"{folder}/")
    ]:
        raise WheelError(
            f"{wheel.path} has files of its own where ROCm would go:\n{listing(taken)}\n"
            "Leave them out of the build, or choose another package with --package."
        )
    for name, package in placement.callers.items():
        text = inject_activation(wheel.read(name), name, package)
        files[name] = PlannedFile(Content.of_bytes(text), "activates ROCm")
    plan.files |= files


def _add_linkage(
    plan: WheelPlan,
    wheel: Wheel,
    binaries: Sequence[Binary],
    linkage: Linkage,
    providers: Mapping[str, str],
    strip: Callable[[Path, str], Path],
) -> None:
    names = wheel.installed_files
    for path, file in linkage.grafts(providers, strip).items():
        plan.files[names.get(path, path)] = file
    stranded = []
    for binary in binaries:
        relinked = linkage.relinked(binary, providers)
        if relinked is None:
            continue
        if not (relinked.needs_site_packages and lands_elsewhere(installed_path(binary.label))):
            plan.files[binary.label] = relinked.file
        elif lands_elsewhere(binary.path) or relinked.needs_elsewhere or binary.path in (*names, *plan.files):
            stranded.append(binary.label)
        else:
            script, text = scripts.launcher(binary.label, binary.path)
            plan.files.pop(binary.label, None)
            plan.removed[binary.label] = f"moved to {binary.path}"
            wheel.forget([binary.label])
            plan.files[binary.path] = relinked.file
            plan.files[script] = PlannedFile(Content.of_bytes(text), f"starts {binary.path}", is_program=True)
    if stranded:
        raise WheelError(
            "these are installed outside site-packages, out of reach of the wheel's libraries:\n"
            f"{listing(stranded)}\nMove them, and the libraries that they need, into a package."
        )


def _add_origins(plan: WheelPlan) -> None:
    release = plan.bundle.recipe.release if plan.bundle else None
    origins = {name: _origin(file, release) for name, file in plan.files.items() if file.found}
    plan.origins |= origins
    licensed = {origin.purl.name for name, origin in origins.items() if plan.files[name].reason == LICENCE}
    if lacking := [
        public_name(posixpath.basename(name))
        for name, origin in origins.items()
        if plan.files[name].elf and not any(system().accompanies(each, origin.purl.name) for each in licensed)
    ]:
        log.warning(
            "found no licence text for:\n%s\nAdd it to your project before you publish.", listing(lacking)
        )


def _origin(file: PlannedFile, release: Release | None) -> sbom.Origin:
    """The URL is that of the package's home, never a mirror's."""
    if file.package is None:
        return sbom.Origin(file.purl or Purl("generic", None, "rocm", str(release) if release else None))
    is_rocm = file.package.repository == "rocm"
    server = generation_of(release).server if release and is_rocm else system().server
    return sbom.Origin.of_download(file.package, server.url)

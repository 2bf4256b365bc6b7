"""Deciding how a wheel changes. This writes only scratch files."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from rocmbundle.bundle.closure import Binary, read_binary
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.linkage import Linkage
from rocmbundle.bundle.plan import Plan
from rocmbundle.bundle.planned_file import PlannedFile
from rocmbundle.elf.editor import Edit, apply_edit
from rocmbundle.model.content import Content
from rocmbundle.model.errors import WheelError, listing
from rocmbundle.model.options import Options
from rocmbundle.model.package import Found
from rocmbundle.model.progress import Progress
from rocmbundle.runtime import Release, Root
from rocmbundle.runtime.choice import ANY_RELEASE
from rocmbundle.runtime.errors import UsageError
from rocmbundle.runtime.places import BUNDLE_FOLDER
from rocmbundle.usecases.components import choose_components, with_gpus_of_wheel
from rocmbundle.usecases.held_rocm import Held, held_rocm, incomplete, shares_another
from rocmbundle.usecases.origins import origins_of
from rocmbundle.usecases.root_choice import Choice, fitting_release, planned_bundle
from rocmbundle.usecases.settings import Settings
from rocmbundle.wheel import sbom, scripts, shared, tags
from rocmbundle.wheel.injection import inject_activation, runtime_files, source_of_bytecode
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
    requirement: str | None = None  # in place of a bundle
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
            choice = _choose(wheel, members, linkage, held, settings, built_with)
            if options.shared:
                release = fitting_release(choice, progress)
                _add_requirement(plan, wheel, held, choice, release)
                files, paths = {}, {name: f"lib/{name}" for name in choice.linked}
            else:
                plan.bundle = stack.enter_context(planned_bundle(choice, progress))
                plan.bundle_folder = f"{placement.holder}/{BUNDLE_FOLDER}"
                release = plan.bundle.recipe.release
                files, paths = plan.bundle.files_for_wheel(), dict(plan.bundle.providers)
            _add_rocm(plan, wheel, files, placement, _needs(wheel, linkage), options.shared)
            has_hip = any(component.name == "hip" for component in choice.components)
            if has_hip and (shortfall := triton_shortfall(wheel, release)):
                log.warning("%s Pass a newer --rocm.", shortfall)
            providers = {name: f"{plan.bundle_folder}/{path}" for name, path in paths.items()}
        elif linkage.rocm_needs:
            raise incomplete(wheel, {need.name for need in linkage.rocm_needs})
        _add_linkage(plan, wheel, binaries, linkage, providers, strip)
        plan.origins |= origins_of(plan.files, plan.bundle.recipe.release if plan.bundle else None)
        _add_tags(plan, wheel, binaries, held, options)
        yield plan


def _choose(
    wheel: Wheel,
    members: Mapping[str, Scanned],
    linkage: Linkage,
    held: Held,
    settings: Settings,
    built_with: Root | None,
) -> Choice:
    components = choose_components(wheel, linkage, settings.options, held.components)
    if settings.options.gpu is None and any(component.is_math for component in components):
        settings = with_gpus_of_wheel(
            {name: members[name] for name in members if name in wheel.members}, settings
        )
    return Choice(components, linkage.rocm_needs, settings, held.release, built_with)


def _add_tags(
    plan: WheelPlan, wheel: Wheel, binaries: Sequence[Binary], held: Held, options: Options
) -> None:
    elves = {binary.label: binary.elf for binary in binaries}
    elves |= {name: file.elf for name, file in plan.files.items() if file.elf and file.found}
    of_rocm = [name for name in elves if name in held.kept or name.startswith(f"{plan.bundle_folder}/")]
    bundled = {name: elves.pop(name) for name in of_rocm}
    plan.platforms = tags.choose_platforms(wheel.path.name, elves, bundled, options)
    metadata = Content.of_bytes(tags.retagged_metadata(wheel, plan.platforms))
    plan.files[f"{wheel.dist_info}/WHEEL"] = PlannedFile(metadata, "the tags")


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


def _add_requirement(
    plan: WheelPlan, wheel: Wheel, held: Held, choice: Choice, release: Release | None
) -> None:
    project = choice.settings.options.shared or ""
    if release is None:
        raise UsageError(
            "the installed ROCm does not tell its release, which the wheel must require. Pass --rocm."
        )
    plan.bundle_folder = shared.bundle_folder(project)
    plan.requirement = shared.requirement(project, release, choice.components, choice.settings.gpus.targets)
    if plan.requirement not in wheel.headers("METADATA").get_all("Requires-Dist", []):
        if held.is_shared:
            raise shares_another(wheel)
        metadata = Content.of_bytes(shared.with_requirement(wheel, plan.requirement))
        plan.files[f"{wheel.dist_info}/METADATA"] = PlannedFile(metadata, f"requires {plan.requirement}")


def _add_rocm(
    plan: WheelPlan,
    wheel: Wheel,
    bundled: Mapping[str, PlannedFile],
    placement: Placement,
    needs: str,
    project: str | None,
) -> None:
    """The bundle's files, unless they are in that shared `project`, and what activates them."""
    folder = plan.bundle_folder
    files = {f"{folder}/{path}": file for path, file in bundled.items()}
    if project and any(path.startswith(f"{shared.package_of(project)}/") for path in wheel.installed_files):
        raise UsageError(f"{wheel.path} has a package named like --shared {project}. Choose another name.")
    for package in placement.activators:
        runtime = runtime_files(package, folder, needs, shared.package_of(project or ""))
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
        text = inject_activation(wheel.read(name), f"{name} in {wheel.path.name}", package)
        files[name] = PlannedFile(Content.of_bytes(text), "activates ROCm")
    stale = [name for name in wheel.members if source_of_bytecode(name) in placement.callers]
    plan.removed |= dict.fromkeys(stale, "compiled before ROCm's activation was added")
    wheel.forget(stale)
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
            f"{wheel.path} installs these outside site-packages, out of reach of its libraries:\n"
            f"{listing(stranded)}\nMove them, and the libraries that they need, into a package."
        )

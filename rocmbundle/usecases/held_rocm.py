"""What becomes of ROCm that a wheel already holds. A wheel must end up with exactly one."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rocmbundle.bundle.closure import Binary, public_name
from rocmbundle.bundle.description import FILE_NAME, Description
from rocmbundle.model.errors import WheelError, listing
from rocmbundle.model.gpus import Gpus, describe
from rocmbundle.model.manifests import catalogue, required_names, short_name
from rocmbundle.runtime import Release
from rocmbundle.runtime.places import BUNDLE_FOLDER
from rocmbundle.usecases.components import asked_components
from rocmbundle.usecases.root_choice import other_origin
from rocmbundle.usecases.settings import Settings
from rocmbundle.wheel import sbom, shared
from rocmbundle.wheel.injection import POINTER, RUNTIME_PACKAGE
from rocmbundle.wheel.packages import Placement, package_folder
from rocmbundle.wheel.reader import Wheel
from rocmbundle.wheel.scan import Scanned

log = logging.getLogger(__name__)

_AUDITWHEEL_SBOM = "sboms/auditwheel.cdx.json"
_REBUILD = "Leave ROCm out of the build: `rocmbundle vendor` brings it."


@dataclass(frozen=True)
class Held:
    """Members go by their names in the archive."""

    kept: frozenset[str] = frozenset()  # if any, no ROCm is added
    removed: Mapping[str, str] = field(default_factory=dict)  # with the reason
    renamed: Mapping[str, str] = field(default_factory=dict)  # the SONAME behind each hashed name
    release: Release | None = None
    components: tuple[str, ...] = ()
    placement: Placement | None = None
    is_shared: bool = False  # whether `vendor --shared` has made it


def held_rocm(
    wheel: Wheel, members: Mapping[str, Scanned], binaries: Sequence[Binary], settings: Settings
) -> Held:
    folders = [
        path.removesuffix(FILE_NAME)
        for path in wheel.installed_files
        if f"/{path}".endswith(f"/{BUNDLE_FOLDER}/{FILE_NAME}")
    ]
    outside = [binary for binary in binaries if not binary.path.startswith(tuple(folders))]
    rocm = [binary for binary in outside if catalogue().is_part_of_rocm(_soname(binary))]
    hashed = [binary for binary in rocm if public_name(binary.name) != binary.name]
    staged = [binary for binary in rocm if binary not in hashed]
    runtime = [binary for binary in staged if _is_of_runtime(_soname(binary))]
    for binary in staged:
        if short_name(_soname(binary)) in catalogue().eula_libraries:
            log.warning("%s may be under AMD's EULA, which forbids passing it on.", binary.label)
    if shared.is_packed(wheel):
        raise WheelError(
            f"{wheel.path} is a wheel of `rocmbundle pack`, and is whole as it is. Leave it out."
        )
    if settings.options.shared and (own := [*folders, *(binary.label for binary in runtime)]):
        raise WheelError(f"{wheel.path} holds ROCm in {own[0]}, so it cannot share another.\n{_REBUILD}")
    if package := shared.shared_package(wheel):
        if package != shared.package_of(settings.options.shared or ""):
            raise shares_another(wheel)
        activators, copies = _activators(wheel)
        return Held(
            removed=dict.fromkeys(copies, "written anew"), placement=Placement("", activators), is_shared=True
        )
    if folders and (others := [*folders[1:], *(binary.label for binary in (*runtime, *hashed))]):
        raise WheelError(
            f"{wheel.path} holds ROCm in {folders[0]} and also in:\n{listing(others)}\n{_REBUILD}"
        )
    if folders:
        return _bundle(wheel, members, folders[0], settings)
    if runtime and hashed:
        labels = listing([runtime[0].label, hashed[0].label])
        raise WheelError(
            f"{wheel.path} holds one ROCm of its own, and one of auditwheel's:\n{labels}\n{_REBUILD}"
        )
    if runtime:
        _check_whole(wheel, runtime, settings)
        return Held(kept=frozenset(binary.label for binary in staged))
    return _undo_repair(wheel, hashed, outside) if hashed else Held()


def incomplete(wheel: Wheel, lacking: Collection[str]) -> WheelError:
    return WheelError(
        f"{wheel.path} holds a ROCm of its own, which lacks {', '.join(sorted(lacking))}, "
        f"and files of two ROCms are never mixed.\n{_REBUILD}"
    )


def shares_another(wheel: Wheel) -> WheelError:
    return WheelError(
        f"{wheel.path} was vendored with --shared, and with other options than these.\n"
        "Pass the wheel as the build wrote it."
    )


def _activators(wheel: Wheel) -> tuple[tuple[str, ...], list[str]]:
    """The packages that have a copy of the run-time module, and the members of those copies."""
    names = wheel.installed_files
    packages = tuple(path.removesuffix(POINTER) for path in names if path.endswith(POINTER))
    folders = tuple(f"{package}/{RUNTIME_PACKAGE}/" for package in packages)
    return packages, [name for path, name in names.items() if path.startswith(folders)]


def _is_of_runtime(soname: str) -> bool:
    return catalogue().is_rocm(soname) and not catalogue().is_math(soname)


def _soname(binary: Binary) -> str:
    return public_name(binary.elf.soname or binary.name)


def _bundle(wheel: Wheel, members: Mapping[str, Scanned], folder: str, settings: Settings) -> Held:
    """Our own output stays if it is what was asked for. Any other bundle makes way for a new one."""
    names = wheel.installed_files
    label = names[folder + FILE_NAME]
    description = Description.parse(wheel.read(label), f"{label} in {wheel.path}", _REBUILD)
    inside = {path.removeprefix(folder): name for path, name in names.items() if path.startswith(folder)}
    holder = posixpath.dirname(folder.removesuffix(f"{BUNDLE_FOLDER}/"))
    digests = {path: members[name].digest for path, name in inside.items() if path != FILE_NAME}
    if f"{wheel.dist_info}/{sbom.FILE_NAME}" not in members or digests != description.digests:
        misfit: str | None = "is not as this rocmbundle would vendor it"
    else:
        misfit = _misfit(description, holder, settings)
    if misfit is None:
        log.info("Keeping the ROCm in %s.", folder)
        return Held(kept=frozenset(inside.values()))
    if strangers := digests.keys() - description.digests.keys() - description.links.keys():
        raise WheelError(
            f"{wheel.path} has files of its own where ROCm would go:\n{listing(strangers)}\n"
            f"Move them out of {folder}."
        )
    log.info("Replacing the ROCm in %s, which %s.", folder, misfit)
    activators, copies = _activators(wheel)
    return Held(
        removed=dict.fromkeys([*inside.values(), *copies], "of the bundle that is replaced"),
        release=description.recipe.release,
        components=description.recipe.components,
        placement=Placement(holder, activators),
    )


def _misfit(description: Description, holder: str, settings: Settings) -> str | None:
    options, recipe = settings.options, description.recipe
    if lacking := [name for name in asked_components(options.component) if name not in recipe.components]:
        return f"lacks {', '.join(lacking)}"
    if options.rocm and not options.rocm.accepts(recipe.release):
        return f"is not ROCm {options.rocm}"
    if options.gpu and recipe.has_math and options.gpu.targets != recipe.gpus:
        return f"is for --gpu {describe(recipe.gpus)}"
    if options.package and package_folder(options.package) != holder:
        return f"is not in {options.package}"
    settings = replace(settings, options=replace(options, gpu=Gpus.of_targets(recipe.gpus)))
    components = catalogue().expand(recipe.components)
    if any(each.package.checksum not in recipe.aotriton for each in settings.tarballs(components)):
        return "is of other tarballs than --aotriton names"
    _, lock = settings.locked_order(components)
    return other_origin(description, options, lock)


def _check_whole(wheel: Wheel, runtime: Sequence[Binary], settings: Settings) -> None:
    """ROCm that the build has put in. Without comgr, say, it would see no GPU."""
    known, options = catalogue(), settings.options
    libraries = {short_name(_soname(binary)) for binary in runtime}
    components = known.expand(
        [*filter(None, map(known.component_of, libraries)), *asked_components(options.component)]
    )
    if lacking := [
        name
        for name in required_names(components)
        if name not in libraries and not any(member.endswith(f"/{name}") for member in wheel.members)
    ]:
        raise incomplete(wheel, lacking)
    where = posixpath.dirname(runtime[0].label)
    if options.locked:
        raise WheelError(
            f"{wheel.path} holds a ROCm in {where}, which --locked cannot vouch for.\n{_REBUILD}"
        )
    if options.rocm or settings.lock:
        log.warning("The wheel has a ROCm of its own, so --rocm and the lock play no part.")
    log.info("Keeping the ROCm in %s.", where)


def _undo_repair(wheel: Wheel, hashed: Sequence[Binary], binaries: Sequence[Binary]) -> Held:
    """auditwheel has renamed ROCm's libraries, and they would not find each other."""
    grafts = {binary.name: binary for binary in binaries if public_name(binary.name) != binary.name}
    rocm = {binary.name for binary in hashed}

    def reach(starts: Iterable[Binary], barred: Collection[str]) -> set[str]:
        reached, pending = set(), list(starts)
        while pending:
            for name in pending.pop().elf.needed:
                if name in grafts and name not in reached and name not in barred:
                    reached.add(name)
                    pending.append(grafts[name])
        return reached

    for_rocm = rocm | reach(hashed, ())
    gone = for_rocm - reach((binary for binary in binaries if binary.name not in for_rocm), rocm)
    removed = {grafts[name].label: "auditwheel's copy, for ROCm" for name in gone}
    if gone == grafts.keys() and (name := f"{wheel.dist_info}/{_AUDITWHEEL_SBOM}") in wheel.members:
        removed[name] = "describes only those"
    log.info("Taking out the ROCm that auditwheel has renamed.")
    hip = (binary.name for binary in hashed if short_name(_soname(binary)) == "amdhip64")
    return Held(
        removed=removed,
        renamed={name: _up_to_major(public_name(name)) for name in rocm},
        release=Release.of_hip(next(hip, "")),
    )


def _up_to_major(file_name: str) -> str:
    """The SONAME of a ROCm library: libamdhip64.so.6 for libamdhip64.so.6.2.60200."""
    stem, dot_so, version = file_name.partition(".so.")
    return stem + dot_so + version.partition(".")[0]

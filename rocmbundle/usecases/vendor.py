"""Put ROCm into a wheel."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rocmbundle.bundle.closure import Binary, public_name
from rocmbundle.bundle.description import FILE_NAME, Description
from rocmbundle.bundle.host import Host
from rocmbundle.bundle.linkage import Linkage
from rocmbundle.bundle.plan import Plan, PlannedFile
from rocmbundle.elf.forwarder import make_forwarder
from rocmbundle.model.content import Content
from rocmbundle.model.errors import WheelError, explaining_os_errors, listing
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.manylinux import Policy
from rocmbundle.model.package import Found
from rocmbundle.model.progress import Progress, format_size, no_progress
from rocmbundle.runtime.places import BUNDLE_FOLDER
from rocmbundle.usecases.rocm_for_wheel import choose_components, planned_bundle
from rocmbundle.usecases.settings import Settings, SourceOptions, StrPath, Words
from rocmbundle.wheel import tags
from rocmbundle.wheel.injection import inject_activation, runtime_files
from rocmbundle.wheel.packages import Placement, graft_folder, place_bundle
from rocmbundle.wheel.reader import Wheel, installed_path, lands_elsewhere, open_wheel
from rocmbundle.wheel.scan import Scanned, scan_members
from rocmbundle.wheel.writer import WheelWriter, source_date, writing_wheel
from rocmbundle.wheel.zipwriter import WORKERS

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Changes:
    """All that differs between the input and the output."""

    bundle: Plan
    bundle_folder: str
    files: Mapping[str, PlannedFile]  # new and changed members outside the bundle
    policy: Policy


def vendor(
    wheel: StrPath,
    *,
    wheel_dir: StrPath = "wheelhouse",
    package: str | None = None,
    exclude: Words | None = None,
    inject: bool | None = None,
    progress: Progress = no_progress,
    **source: Unpack[SourceOptions],
) -> Path:
    """Write a copy of the wheel that carries its ROCm into `wheel_dir`, and return its path.

    The arguments are the options of `rocmbundle vendor`. Raises RocmBundleError and leaves no output behind.
    """
    with explaining_os_errors(f"vendor {wheel}"), ExitStack() as stack:
        settings = Settings.current(source, package=package, exclude=exclude, inject=inject)
        opened = stack.enter_context(open_wheel(Path(wheel)))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rocmbundle-")))
        pool = ThreadPoolExecutor(WORKERS)
        stack.callback(pool.shutdown, cancel_futures=True)
        return _vendor(opened, Path(os.path.expanduser(wheel_dir)), settings, scratch, pool, progress)


def _vendor(
    wheel: Wheel, folder: Path, settings: Settings, scratch: Path, pool: Executor, progress: Progress
) -> Path:
    options = settings.options
    timestamp = source_date(os.environ)
    tags.check_platform(wheel)
    input_size = sum(info.file_size for info in wheel.members.values())
    with progress(f"reading {wheel.project}", input_size) as advance:
        members = scan_members(wheel, scratch, pool, advance)
    binaries = [
        Binary(installed_path(name), name, Found(member.copy), member.elf)
        for name, member in members.items()
        if member.copy and member.elf
    ]
    _check_holds_no_rocm(wheel, binaries)
    linkage = Linkage(binaries, graft_folder(wheel), options.exclude, Host(os.environ))
    placement = place_bundle(wheel, [need.needer.path for need in linkage.rocm_needs], options)
    components = choose_components(wheel, linkage, options)

    with planned_bundle(components, linkage.rocm_needs, settings, progress) as bundle:
        changes = _plan_changes(wheel, binaries, linkage, placement, bundle)
        output = folder / tags.retagged_name(wheel, changes.policy)
        if output.exists() and output.samefile(wheel.path):
            raise WheelError(f"the result would overwrite {wheel.path}. Choose another folder with -w.")
        total = input_size + sum(file.content.size for file in bundle.files.values())
        with (
            progress(f"writing {wheel.project}", total) as advance,
            writing_wheel(output, wheel, timestamp, pool, advance) as writer,
        ):
            _write(writer, wheel, members, changes)
    names = ", ".join(bundle.recipe.components)
    log.info(
        "Put %s into %s: the wheel is %s.", names, changes.bundle_folder, format_size(output.stat().st_size)
    )
    return output


def _check_holds_no_rocm(wheel: Wheel, binaries: list[Binary]) -> None:
    def is_rocm(binary: Binary) -> bool:
        name = binary.elf.soname or binary.name
        return name.startswith("lib") and catalogue().is_rocm(public_name(name))

    held = [
        *(binary.label for binary in binaries if is_rocm(binary)),
        *(name for name in wheel.members if name.endswith(f"/{BUNDLE_FOLDER}/{FILE_NAME}")),
    ]
    if held:
        raise WheelError(
            f"{wheel.path} already holds ROCm, and a second would break it:\n{listing(held, most=4)}\n"
            "Vendor the wheel as the build made it, before any repair."
        )


def _plan_changes(
    wheel: Wheel,
    binaries: list[Binary],
    linkage: Linkage,
    placement: Placement,
    bundle: Plan,
) -> _Changes:
    folder = f"{placement.holder}/{BUNDLE_FOLDER}"
    names = wheel.installed_files
    relinked = linkage.relink({name: f"{folder}/{path}" for name, path in bundle.providers.items()})
    if stranded := list(filter(lands_elsewhere, relinked)):
        raise WheelError(
            f"these are installed outside site-packages, out of reach of the wheel's libraries:\n"
            f"{listing(stranded)}\nMove them into a package, and start programs through an entry point."
        )
    runtime = {
        path: PlannedFile(content)
        for package in placement.activators
        for path, content in runtime_files(package, folder).items()
    }
    if taken := [
        name for path, name in names.items() if path in runtime or f"{path}/".startswith(f"{folder}/")
    ]:
        raise WheelError(
            f"{wheel.path} has files of its own where ROCm would go:\n{listing(taken)}\n"
            "Leave them out of the build, or choose another package with --package."
        )
    files = {**{names.get(path, path): file for path, file in relinked.items()}, **runtime}
    for name in placement.inits:
        files[name] = PlannedFile(Content.of_bytes(inject_activation(wheel.read(name), name)))
    elves = {path: file.elf for path, file in (*files.items(), *bundle.files.items()) if file.elf}
    policy = tags.choose_policy(wheel, {**elves, **{binary.label: binary.elf for binary in binaries}})
    return _Changes(bundle, folder, files, policy)


def _write(writer: WheelWriter, wheel: Wheel, members: Mapping[str, Scanned], changes: _Changes) -> None:
    """The .dist-info folder comes last, as the wheel specification recommends."""
    digests = {name: member.digest for name, member in members.items()}
    metadata_name = f"{wheel.dist_info}/WHEEL"
    unchanged = [name for name in members if name not in changes.files and name != metadata_name]
    writer.copy([name for name in unchanged if not name.startswith(f"{wheel.dist_info}/")], digests)
    for name, file in changes.files.items():
        writer.add(name, file.content, executable=file.elf is not None)
    _write_bundle(writer, changes.bundle, changes.bundle_folder)
    writer.copy([name for name in unchanged if name.startswith(f"{wheel.dist_info}/")], digests)
    writer.add(metadata_name, Content.of_bytes(tags.retagged_metadata(wheel, changes.policy)))


def _write_bundle(writer: WheelWriter, bundle: Plan, folder: str) -> None:
    digests = {
        path: writer.add(f"{folder}/{path}", file.content, executable=file.elf is not None)
        for path, file in bundle.files.items()
    }
    bundle.check(digests)
    # A wheel holds no links, and a second copy of a library would be a second runtime.
    for path, target in bundle.bare_names.items():
        forwarder = Content.of_bytes(make_forwarder(os.path.basename(path), target))
        digests[path] = writer.add(f"{folder}/{path}", forwarder, executable=True)
    writer.add(f"{folder}/{FILE_NAME}", Content.of_bytes(Description.of(bundle, digests, links={}).to_json()))

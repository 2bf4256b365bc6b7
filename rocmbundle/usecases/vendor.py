"""Put ROCm into a wheel."""

from __future__ import annotations

import filecmp
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, overload

import rocmbundle
from rocmbundle.bundle.description import FILE_NAME, Description
from rocmbundle.bundle.planned_file import PlannedFile
from rocmbundle.model.content import Content
from rocmbundle.model.errors import WheelError, explaining_os_errors
from rocmbundle.model.files import replacing
from rocmbundle.model.progress import Progress, format_size, no_progress
from rocmbundle.repo.cache import Cache
from rocmbundle.runtime import Root
from rocmbundle.usecases.report import Report
from rocmbundle.usecases.settings import Settings, StrPath, VendorOptions
from rocmbundle.usecases.wheel_plan import WheelPlan, planned_wheel
from rocmbundle.wheel import sbom, tags
from rocmbundle.wheel.compression import DEFAULT_LEVEL
from rocmbundle.wheel.reader import Wheel, open_wheel
from rocmbundle.wheel.scan import Scanned, scan_members
from rocmbundle.wheel.writer import WheelCopier, source_date
from rocmbundle.wheel.zipwriter import WORKERS, ZipWriter

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)

_SMALLER = "Name fewer components or GPUs, leave ROCm to other wheels with --shared, or try --strip and -z 9."


@overload
def vendor(
    wheel: StrPath,
    *,
    wheel_dir: StrPath = ...,
    dry_run: Literal[False] = ...,
    progress: Progress = ...,
    **options: Unpack[VendorOptions],
) -> Path: ...
@overload
def vendor(
    wheel: StrPath,
    *,
    wheel_dir: StrPath = ...,
    dry_run: Literal[True],
    progress: Progress = ...,
    **options: Unpack[VendorOptions],
) -> Report: ...
def vendor(
    wheel: StrPath,
    *,
    wheel_dir: StrPath = "wheelhouse",
    dry_run: bool = False,
    progress: Progress = no_progress,
    **options: Unpack[VendorOptions],
) -> Path | Report:
    """Write a copy of the wheel that carries its ROCm into `wheel_dir`, and return its path.

    With `dry_run`, write none and return a report. The arguments are the options of `rocmbundle vendor`.
    Raises RocmBundleError and leaves no output behind.
    """
    settings = Settings.current(options, VendorOptions)
    report = vendor_wheel(wheel, wheel_dir, settings, progress, dry_run=dry_run)
    if dry_run:
        check_size(report, settings)
    return report if dry_run else report.wheel


def vendor_wheel(
    path: StrPath,
    wheel_dir: StrPath,
    settings: Settings,
    progress: Progress,
    *,
    dry_run: bool = False,
    built_with: Root | None = None,
) -> Report:
    """A dry run compresses everything too, so its sizes are exact. It leaves check_size to the caller."""
    options = settings.options
    with explaining_os_errors(f"vendor {path}"), ExitStack() as stack:
        wheel = stack.enter_context(open_wheel(Path(path)))
        timestamp = source_date(os.environ)
        tags.check_platform(wheel, options)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rocmbundle-")))
        pool = ThreadPoolExecutor(WORKERS)
        stack.callback(pool.shutdown, cancel_futures=True)
        total = sum(info.file_size for info in wheel.members.values())
        with progress(f"reading {wheel.name.project}", total) as advance:
            members = scan_members(wheel, scratch, pool, advance)
        moves = wheel.merge_purelib()
        members = {moves.get(name, name): member for name, member in members.items()}
        plan = stack.enter_context(planned_wheel(wheel, members, settings, built_with, scratch, progress))

        output = Path(os.path.expanduser(wheel_dir), wheel.name.with_platforms(plan.platforms))
        level = options.zip_compression_level
        total += sum(file.content.size for name, file in plan.files.items() if name not in members)
        with (
            open(os.devnull, "wb") if dry_run else _writing(output, wheel, scratch) as file,
            progress(f"writing {wheel.name.project}", total) as advance,
        ):
            archive = ZipWriter(file, DEFAULT_LEVEL if level is None else level, pool, advance)
            _write(WheelCopier(wheel, archive, timestamp), wheel, members, plan, repack=level is not None)
            report = Report.of(output, archive, wheel, members, plan)
            if not dry_run:
                check_size(report, settings)
    if plan.requirement and not dry_run:
        log.info("The wheel requires %s, and is %s.", plan.requirement, format_size(report.size))
    if plan.bundle and not dry_run:
        names = ", ".join(plan.bundle.recipe.components)
        log.info("Put %s into %s: the wheel is %s.", names, plan.bundle_folder, format_size(report.size))
    return report


def check_size(report: Report, settings: Settings) -> None:
    limit = settings.options.max_size
    if limit is not None and report.size > limit:
        raise WheelError(
            f"{report.wheel.name} would be {format_size(report.size)}, {report.size - limit:,} bytes "
            f"over --max-size:\n{report.largest()}\n{_SMALLER}"
        )


@contextmanager
def _writing(output: Path, wheel: Wheel, scratch: Path) -> Iterator[BinaryIO]:
    """The output may be the input only if nothing changes."""
    is_input = output.exists() and output.samefile(wheel.path)
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(scratch / "again" if is_input else output) as file:
        yield file
    if is_input and not filecmp.cmp(scratch / "again", output, shallow=False):
        raise WheelError(f"the result would overwrite {wheel.path}. Choose another folder with -w.")


def _write(
    writer: WheelCopier, wheel: Wheel, members: Mapping[str, Scanned], plan: WheelPlan, *, repack: bool
) -> None:
    """In order of name, but .dist-info comes last, and so do the files that hold the others' hashes."""
    cache = Cache(os.environ).piece
    description, bill = f"{plan.bundle_folder}/{FILE_NAME}", f"{wheel.dist_info}/{sbom.FILE_NAME}"
    names = {*(members.keys() & wheel.members.keys()), *plan.files}
    is_new_bill = not plan.origins.keys().isdisjoint(plan.files)
    names.update([description] * bool(plan.bundle), [bill] * is_new_bill)
    for name in sorted(
        names, key=lambda name: (name.startswith(f"{wheel.dist_info}/"), name.endswith(FILE_NAME), name)
    ):
        if plan.bundle and name == description:
            paths = (*plan.bundle.files, *plan.bundle.bare_names)
            digests = {path: writer.digests[f"{plan.bundle_folder}/{path}"] for path in paths}
            plan.bundle.check(digests)
            text = Description.of(plan.bundle, digests, links={}).to_json()
            plan.files[name] = PlannedFile(Content.of_bytes(text), "describes the bundle")
        elif is_new_bill and name == bill:
            text = sbom.make_sbom(wheel.name, plan.origins, writer.digests, rocmbundle.__version__)
            plan.files[name] = PlannedFile(Content.of_bytes(text), "the SBOM")
        if file := plan.files.get(name):
            writer.add(name, file.content, executable=file.is_executable, cache=cache if file.found else None)
        else:
            writer.copy(name, members[name].digest, repack=repack)
    writer.finish()

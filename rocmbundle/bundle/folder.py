"""A bundle as a folder: writing one, and replacing only what we wrote."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from rocmbundle.bundle.description import FILE_NAME, Description
from rocmbundle.bundle.plan import Plan
from rocmbundle.bundle.planned_file import PlannedFile
from rocmbundle.model.content import WORTH_A_THREAD, Content, Digest, sha256_of
from rocmbundle.model.errors import BundleError, explaining_os_errors, listing
from rocmbundle.model.files import locked, swap_in

IGNORE_FILE = ".gitignore"
_IGNORE_EVERYTHING = PlannedFile(Content.of_bytes(b"# Made by `rocmbundle fetch`.\n*\n"), "for git")


def is_whole(folder: Path, description: Description) -> bool:
    """Only a file that is newer than the description is hashed, so that asking is instant."""
    written = (folder / FILE_NAME).stat().st_mtime_ns
    return all(os.path.exists(folder / path) for path in description.links) and all(
        status
        and (status.st_mode & stat.S_IXUSR or path not in description.programs)
        and (status.st_mtime_ns <= written or sha256_of(folder / path) == description.digests[path].sha256)
        for path, status in _statuses(folder, description)
    )


def damaged_files(folder: Path, description: Description) -> list[str]:
    return [path for path, status in _statuses(folder, description) if status is None]


def _statuses(folder: Path, description: Description) -> Iterator[tuple[str, os.stat_result | None]]:
    """None for a file that is gone or has another size."""
    for path, digest in description.digests.items():
        if path != IGNORE_FILE:
            try:
                status = os.stat(f"{folder}/{path}")
            except OSError:
                yield path, None
            else:
                yield path, status if stat.S_ISREG(status.st_mode) and status.st_size == digest.size else None


def check_replaceable(folder: Path) -> Description | None:
    """Raise BundleError unless everything in the folder is as `fetch` wrote it. Returns what it holds."""
    if not folder.exists():
        return None
    with _work_folder(folder):
        return _check_replaceable(folder)


def clear_leftovers(folder: Path) -> None:
    """Delete what a run that was killed left beside the folder."""
    if any(os.path.lexists(f"{_work_path(folder)}{suffix}") for suffix in ("", ".lock")):
        with suppress(OSError), _work_folder(folder):
            pass


def write_folder(plan: Plan, folder: Path) -> None:
    """Put the bundle in place of the folder, or fail and leave the folder as it was."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with explaining_os_errors(f"write {folder}"), _work_folder(folder) as work:
        _write_files(plan, work / "new")
        _check_replaceable(folder)  # again, since a download takes minutes
        swap_in(work / "new", folder, work / "old")


def _work_path(folder: Path) -> Path:
    return folder.parent / f".{folder.name}-partial"


@contextmanager
def _work_folder(folder: Path) -> Iterator[Path]:
    """An empty folder beside the bundle. Only one run at a time has it, and may replace the bundle."""
    work = _work_path(folder)
    with locked(work.with_name(f"{work.name}.lock"), str(folder), transient=True):
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        try:
            yield work
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _check_replaceable(folder: Path) -> Description | None:
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise BundleError(f"{folder} is not a folder. Move it away, or choose another --dest.")
    if os.path.ismount(folder) or Path.cwd().is_relative_to(folder):
        raise BundleError(
            f"{folder} is a mount point or holds the current folder, so it cannot be replaced in one step.\n"
            "Choose a --dest below it, or work from the folder above."
        )
    description = Description.read(folder)
    strangers = [f"{path}{note}" for path, note in _strangers(folder, description)]
    if strangers:
        raise BundleError(
            f"{folder} holds files that rocmbundle did not write, and fetching would lose them:\n"
            f"{listing(strangers)}\nMove or delete them, or choose another --dest."
        )
    return description


def _write_files(plan: Plan, folder: Path) -> None:
    files = {**plan.files, IGNORE_FILE: _IGNORE_EVERYTHING}
    links = {**plan.links, **plan.bare_names}
    for parent in set(map(os.path.dirname, (*files, *links))):
        (folder / parent).mkdir(parents=True, exist_ok=True)

    def write(path: str) -> Digest:
        return files[path].content.write_to(f"{folder}/{path}", 0o777 if files[path].is_executable else 0o666)

    large = [path for path, file in files.items() if file.content.size >= WORTH_A_THREAD]
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        jobs = {
            path: pool.submit(write, path)
            for path in sorted(large, key=lambda path: -files[path].content.size)
        }
        digests = {path: write(path) for path in files if path not in jobs}
        digests |= {path: job.result() for path, job in jobs.items()}
    finally:
        pool.shutdown(cancel_futures=True)  # after Ctrl-C, nothing may write while the folder is deleted
    for path, target in links.items():
        (folder / path).symlink_to(target)
    (folder / FILE_NAME).write_bytes(Description.of(plan, digests, links).to_json())


def _strangers(folder: Path, description: Description | None, below: str = "") -> Iterator[tuple[str, str]]:
    for name in os.listdir(folder / below):
        relative = below + name
        path = folder / relative
        if path.is_dir() and not path.is_symlink():
            yield from _strangers(folder, description, f"{relative}/")
        elif relative == FILE_NAME and description:
            continue
        elif description is None or not (relative in description.digests or relative in description.links):
            yield relative, ""
        elif not _is_as_written(path, relative, description):
            yield relative, " (changed since it was fetched)"


def _is_as_written(path: Path, relative: str, description: Description) -> bool:
    if path.is_symlink():
        return os.readlink(path) == description.links.get(relative)
    digest = description.digests.get(relative)
    return digest is not None and path.is_file() and sha256_of(path) == digest.sha256

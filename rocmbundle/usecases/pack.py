"""Turn ROCm into wheels that other wheels share."""

from __future__ import annotations

import logging
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import rocmbundle
from rocmbundle.bundle.credits import LICENCE
from rocmbundle.bundle.description import FILE_NAME, Description
from rocmbundle.bundle.plan import Plan
from rocmbundle.model.content import Content, Digest, read_range
from rocmbundle.model.errors import BundleError, WheelError, explaining_os_errors, listing
from rocmbundle.model.files import replacing
from rocmbundle.model.gpus import names_in_path, products, targets_of
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.manylinux import ARCHITECTURE
from rocmbundle.model.options import Options
from rocmbundle.model.progress import Advance, Progress, format_size, no_progress
from rocmbundle.model.values import project_name
from rocmbundle.repo.cache import Cache
from rocmbundle.runtime.places import SHARED_MARK
from rocmbundle.usecases.components import asked_components
from rocmbundle.usecases.origins import origins_of
from rocmbundle.usecases.root_choice import Choice, planned_bundle
from rocmbundle.usecases.settings import PackOptions, Settings, StrPath
from rocmbundle.wheel import parts, sbom, shared, tags
from rocmbundle.wheel.compression import DEFAULT_LEVEL
from rocmbundle.wheel.injection import RUNTIME_PACKAGE, runtime_files
from rocmbundle.wheel.name import WheelName
from rocmbundle.wheel.writer import WheelWriter, source_date
from rocmbundle.wheel.zipwriter import WORKERS, Entry, ZipWriter

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)

_USUAL_LIMIT = 100_000_000  # PyPI's is 100 MiB
_NO_DATE = (1980, 1, 1, 0, 0, 0)
_INIT = f'''"""ROCm that several wheels share. Importing this loads nothing."""

from .{RUNTIME_PACKAGE} import activate, load, resolve

__all__ = ["activate", "load", "resolve"]
'''


@explaining_os_errors("pack ROCm")
def pack(
    name: str,
    *,
    wheel_dir: StrPath = "wheelhouse",
    progress: Progress = no_progress,
    **options: Unpack[PackOptions],
) -> list[Path]:
    """Write ROCm as the wheel `name` and its parts into `wheel_dir`. Returns their paths, `name`'s first.

    The arguments are the options of `rocmbundle pack`. Raises RocmBundleError and leaves no output behind.
    """
    project, settings = project_name(name), Settings.current(options, PackOptions)
    components = catalogue().expand(asked_components(settings.named_components) or catalogue().default)
    settings.warn_of_idle_options(components)
    with (
        planned_bundle(Choice(components, (), settings), progress) as plan,
        tempfile.TemporaryFile(prefix="rocmbundle-") as scratch,
        ThreadPoolExecutor(WORKERS) as pool,
    ):
        level = settings.options.zip_compression_level
        packer = _Packer(
            project,
            plan,
            replace(settings.options, update_tags=True),
            lambda file, advance: ZipWriter(file, DEFAULT_LEVEL if level is None else level, pool, advance),
        )
        with progress("compressing", sum(file.content.size for file in plan.files.values())) as advance:
            spread = packer.compress(scratch, advance)
        wheels = packer.write(spread, scratch, Path(os.path.expanduser(wheel_dir)))
    size = format_size(sum(path.stat().st_size for path in wheels))
    log.info("Packed ROCm %s: %s.", plan.recipe.release, size)
    package, version = wheels[0].name.split("-")[:2]
    if others := {*wheels[0].parent.glob(f"{package}_*-{version}-*.whl")} - {*wheels}:
        log.warning(
            "These are not of this run. Delete any that an earlier one left:\n%s",
            listing([*map(str, others)]),
        )
    return wheels


class _Packer:
    """Sizes are known only after compression, so all goes into one archive, and is copied from there."""

    def __init__(
        self, project: str, plan: Plan, options: Options, archive: Callable[[BinaryIO, Advance], ZipWriter]
    ) -> None:
        if plan.recipe.release is None:
            raise BundleError(
                "the installed ROCm does not tell its release, which is the wheels' version. Pass --rocm."
            )
        self._project, self._plan, self._archive = project, plan, archive
        self._version = str(plan.recipe.release.exact())
        self._folder = shared.bundle_folder(project)
        self._limit = _USUAL_LIMIT if options.max_size is None else options.max_size
        self._time = source_date(os.environ) or _NO_DATE
        self._digests: Mapping[str, Digest] = {}
        self._licences: dict[str, Entry] = {}
        elves = {path: file.elf for path, file in plan.files.items() if file.elf}
        untagged = f"{self._stem(project)}-py3-none-linux_{ARCHITECTURE}.whl"
        self._name = WheelName.parse(untagged)
        self._platforms = tags.choose_platforms(untagged, {}, elves, options)

    def compress(self, scratch: BinaryIO, advance: Advance) -> list[parts.Part]:
        archive, cache = self._archive(scratch, advance), Cache(os.environ).piece
        writer = WheelWriter("", archive, self._time)
        self._digests = writer.digests
        files = self._plan.files_for_wheel()
        for path, file in files.items():
            name = f"{self._folder}/{path}"
            writer.add(name, file.content, executable=file.is_executable, cache=cache if file.found else None)
        digests = {path: writer.digests[f"{self._folder}/{path}"] for path in files}
        self._plan.check(digests)
        for name, content in self._own_files(digests).items():
            writer.add(name, content)
        archive.flush()

        groups, own = defaultdict(list), archive.entries[len(files) :]
        for (path, file), entry in zip(files.items(), archive.entries, strict=False):
            groups[shared.group_of(path)].append(entry)
            if file.reason == LICENCE:
                self._licences[path] = entry
        taken = sum(map(parts.cost, self._licences.values()))
        return parts.spread(self._project, own, groups, self._limit, taken)

    def write(self, spread: list[parts.Part], scratch: BinaryIO, folder: Path) -> list[Path]:
        groups = sorted({part.group for part in spread})
        named = {target for group in groups for name in names_in_path(group) for target in targets_of(name)}
        recipe = self._plan.recipe
        targets = {*named, *products()} if recipe.has_math and recipe.gpus is None else recipe.gpus or ()
        extras = shared.extras(groups, catalogue().expand(recipe.components), sorted(targets))
        folder.mkdir(parents=True, exist_ok=True)
        paths = []
        with ExitStack() as stack:  # none appears unless all do
            for part in spread:
                stem = self._stem(part.project)
                paths.append(
                    folder / replace(self._name, stem=f"{stem}-py3-none").with_platforms(self._platforms)
                )
                archive = self._archive(stack.enter_context(replacing(paths[-1])), lambda _: None)
                metadata = parts.metadata(part, spread, self._version, extras)
                self._write_part(part, f"{stem}.dist-info", metadata, scratch, archive)
                if archive.size > self._limit:
                    raise WheelError(
                        f"{paths[-1].name} would be {archive.size:,} bytes. Raise --max-size above that."
                    )
        return paths

    def _write_part(
        self, part: parts.Part, dist_info: str, metadata: bytes, scratch: BinaryIO, archive: ZipWriter
    ) -> None:
        """Each can be downloaded alone, so each has the licence texts."""
        writer = WheelWriter(dist_info, archive, self._time)
        members = {entry.name: entry for entry in part.entries}
        members |= {f"{dist_info}/licenses/{path}": entry for path, entry in self._licences.items()}
        for name in sorted(members, key=lambda name: (name.startswith(dist_info), name)):
            entry = members[name]
            writer.add_packed(replace(entry, name=name), _packed(scratch, entry), self._digests[entry.name])
        writer.add(f"{dist_info}/METADATA", Content.of_bytes(metadata))
        writer.add(
            f"{dist_info}/WHEEL", Content.of_bytes(parts.wheel_file(self._platforms, rocmbundle.__version__))
        )
        writer.finish()

    def _own_files(self, digests: Mapping[str, Digest]) -> dict[str, Content]:
        """What only the main wheel has."""
        package, plan = shared.package_of(self._project), self._plan
        optional = frozenset(path for path in digests if shared.group_of(path) != shared.CORE)
        description = replace(Description.of(plan, digests, links={}), optional=optional)
        files = {f"{self._folder}/{path}": file for path, file in plan.files.items()}
        origins = origins_of(files, plan.recipe.release)
        texts = {
            f"{package}/__init__.py": _INIT.encode(),
            f"{package}/{SHARED_MARK}": b"",
            f"{self._folder}/{FILE_NAME}": description.to_json(),
            f"{self._stem(self._project)}.dist-info/{sbom.FILE_NAME}": sbom.make_sbom(
                self._name, origins, self._digests, rocmbundle.__version__
            ),
        }
        contents = {name: Content.of_bytes(text) for name, text in texts.items()}
        return contents | runtime_files(package, self._folder, needs="")

    def _stem(self, project: str) -> str:
        return f"{shared.package_of(project)}-{self._version}"


def _packed(archive: BinaryIO, entry: Entry) -> Iterator[bytes]:
    return read_range(archive.fileno(), (entry.offset or 0) + len(entry.local_header()), entry.packed_size)

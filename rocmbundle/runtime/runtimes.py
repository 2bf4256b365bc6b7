"""The copies of ROCm's runtime that a process has loaded, or may yet load."""

from __future__ import annotations

import os

from .library import Library, bare_name
from .places import find_package
from .release import Release
from .root import LIBRARY_FOLDERS, Root, list_folder, versioned_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

HIP, HSA = "libamdhip64.so", "libhsa-runtime64.so"


class Runtime:
    """A HIP or HSA library, and those that go with it. Importing one of `modules` would load it.

    If they find it by its SONAME, they take any other that is loaded in its place. One that they find only
    through $LD_LIBRARY_PATH is never preferred.
    """

    def __init__(
        self,
        path: str,
        modules: Sequence[str] = (),
        *,
        is_found_by_soname: bool = False,
        may_be_preferred: bool = True,
    ) -> None:
        self.is_found_by_soname, self.may_be_preferred = is_found_by_soname, may_be_preferred
        self.path = path
        self.modules = modules
        self.folder = os.path.dirname(path)
        self._libraries: dict[str, Library] = {}

    @property
    def library(self) -> Library:
        return self._read(self.path)

    @property
    def has_bare_names(self) -> bool:
        return os.path.basename(os.path.realpath(self.path)) == HIP

    @property
    def is_renamed(self) -> bool:
        return bare_name(self.path) not in (HIP, HSA)

    @property
    def release(self) -> Release | None:
        """From its file name, its root, or PyTorch's version.py."""
        if self.is_renamed:
            return Release.of_hip(self.path)
        prefixes = (self.folder[: -len(name)] for name in LIBRARY_FOLDERS if self.folder.endswith(f"/{name}"))
        prefix = next(prefixes, None)
        stated = prefix and (Root(prefix).release or _release_of_torch(prefix))
        return stated or (Release.of_hip(os.path.realpath(self.path)) if HIP in self.path else None)

    def find(self, name: str) -> Library | None:
        """The library with this SONAME, or for a bare name with any. PyTorch's files all have bare names."""
        bare = bare_name(name)
        for folder in dict.fromkeys(self.library.folders):
            for file_name in (*versioned_names(folder, bare), bare):
                library = self._read(f"{folder}/{file_name}")
                if library.soname and name in (bare, library.soname):
                    return library
        return None

    def is_same(self, other: Runtime) -> bool:
        return os.path.realpath(self.folder) == os.path.realpath(other.folder)

    def _read(self, path: str) -> Library:
        if path not in self._libraries:
            self._libraries[path] = Library(path)
        return self._libraries[path]

    def __str__(self) -> str:
        return f"{self.path} (ROCm {self.release or 'of unknown release'})"


def loaded_runtimes(lead: str) -> list[Runtime]:
    """One for each folder from which that library is mapped, under any name."""
    stem = os.fsencode(f"/{lead[: -len('.so')]}")
    try:
        with open("/proc/self/maps", "rb") as file:
            lines = file.read().splitlines()
    except OSError:
        return []
    paths = {os.fsdecode(line[line.index(b"/") :]) for line in lines if stem in line[line.rfind(b"/") :]}
    # The shortest name comes first, and loses: in a wheel it only forwards.
    return list({os.path.dirname(path): Runtime(path) for path in sorted(paths) if _is_real(path)}.values())


def installed_runtimes(sys_path: Sequence[str], triton_choice: str | None) -> list[Runtime]:
    """Those that other packages will load once they are imported, the preferred first."""
    torch = find_package("torch", sys_path)
    own, sdk = (_hip_in(f"{package}/lib") for package in (torch, find_package("_rocm_sdk_core", sys_path)))
    needs_one = torch and not own and os.path.isfile(f"{torch}/lib/libc10_hip.so")
    found = [
        (triton_choice and find_package("triton", sys_path) and _followed(triton_choice), ["triton"]),
        (own, ["torch"]),
        (sdk, ["rocm_sdk", "torch"] if needs_one else ["rocm_sdk"]),
    ]
    known = [Runtime(path, modules) for path, modules in found if path and os.path.isfile(path)]
    if needs_one and not sdk:
        known += _hip_of_system(f"{torch}/lib/libc10_hip.so")
    return [*known, *_renamed_copies(sys_path)]


def _followed(path: str) -> str:
    """A link to another folder leads to the libraries that go with it."""
    real = os.path.realpath(path)
    return path if os.path.dirname(real) == os.path.realpath(os.path.dirname(path)) else real


def _is_real(path: str) -> bool:
    """Not a forwarder that has bound to another folder's library, nor a file that is gone."""
    return os.path.isfile(path) and os.path.getsize(path) > 4096


def _hip_in(folder: str) -> str | None:
    paths = (f"{folder}/{name}" for name in (*versioned_names(folder, HIP), HIP))
    return next(filter(os.path.isfile, paths), None) if os.path.isabs(folder) else None


def _hip_of_system(needer: str) -> list[Runtime]:
    """For a PyTorch that was built against an installed ROCm."""
    library = Library(needer)
    own = [*library.folders, "/opt/rocm/lib", *(f"/usr/{name}" for name in LIBRARY_FOLDERS)]
    for folder in (*own, *filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))):
        for path in (f"{folder}/{name}" for name in library.needed if name.startswith(HIP)):
            if os.path.isfile(path):
                return [Runtime(path, ["torch"], is_found_by_soname=True, may_be_preferred=folder in own)]
    return []


def _release_of_torch(package: str) -> Release | None:
    try:
        with open(f"{package}/version.py", encoding="utf-8", errors="replace") as file:
            lines = [line for line in file if line.startswith(("hip:", "hip ="))]
    except OSError:
        return None
    release = Release.leading(lines[0].partition("=")[2].strip("'\" \r\n")) if lines else None
    return release and Release(release[:2])


def _renamed_copies(sys_path: Sequence[str]) -> Iterator[Runtime]:
    """What auditwheel has grafted into <project>.libs."""
    for site in sys_path:
        names = list_folder(site)
        for folder in (name for name in names if name.endswith(".libs")):
            for name in list_folder(f"{site}/{folder}"):
                if name.startswith("libamdhip64-"):
                    yield Runtime(
                        f"{site}/{folder}/{name}", _modules_of(site, names, folder[: -len(".libs")])
                    )


def _modules_of(site: str, names: list[str], project: str) -> list[str]:
    """Its outermost packages, or lone modules, that hold machine code."""
    paths: list[str] = []
    for name in names:
        if name.lower().startswith(f"{project.lower()}-") and os.access(f"{site}/{name}/RECORD", os.R_OK):
            with open(f"{site}/{name}/RECORD", encoding="utf-8", errors="replace") as file:
                paths += (line.partition(",")[0].strip('"') for line in file)
    packages = {os.path.dirname(path) for path in paths if path.endswith("/__init__.py")}
    modules = set()
    for path in paths:
        if path.endswith(".so") and not path.startswith(f"{project}.libs/"):
            holders = (package for package in packages if path.startswith(f"{package}/"))
            modules.add(min(holders, key=len, default=path.partition(".")[0]).replace("/", "."))
    return sorted(modules)

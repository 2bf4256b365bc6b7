"""A folder that holds ROCm, and where each layout keeps things."""

from __future__ import annotations

import os

from .errors import RootNotFoundError
from .library import Library, bare_name
from .release import Release

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from pathlib import Path

_SDK = "_rocm_sdk_core"
LIBRARY_FOLDERS = ("lib", "lib64", "lib/x86_64-linux-gnu")
# A * stands for a version, the newest first. After AMD's own layouts come those of distributions.
_ROCM_TOOL_FOLDERS = ("llvm/bin", "lib/llvm/bin", "lib64/rocm/llvm/bin")
_TOOL_FOLDERS = (*_ROCM_TOOL_FOLDERS, "bin", "lib/llvm-*/bin", "lib64/llvm*/bin")
_BITCODE_FOLDERS = (
    "amdgcn/bitcode",
    "lib/llvm/amdgcn/bitcode",
    *(f"{folder}/amdgcn/bitcode" for folder in LIBRARY_FOLDERS),
    "lib/bitcode",
    # The amdgcn link may be in another package than the folder that it leads to.
    "lib/llvm/lib/clang/*/lib/amdgcn/bitcode",
    "lib64/rocm/llvm/lib/clang/*/amdgcn/bitcode",
    "lib/llvm-*/lib/clang/*/amdgcn/bitcode",
    "lib/clang/*/amdgcn/bitcode",
)


class Root:
    """A folder that holds ROCm. The lookups raise RootNotFoundError for a file that it lacks."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = os.path.abspath(folder)

    @property
    def path(self) -> Path:
        """The folder, absolute."""
        return self._as_path(self.folder, "folder")

    @property
    def release(self) -> Release | None:
        """The release: X.Y alone when only HIP's file name tells, and None when nothing does."""
        try:
            with open(f"{self.folder}/.info/version", encoding="utf-8-sig", errors="replace") as file:
                stated = Release.leading(file.readline(100))
        except OSError:
            stated = None
        return stated or self._release_of_sdk() or self._release_of_hip()

    def library(self, name: str) -> Path:
        """The path of a library, given as amdhip64, libamdhip64.so or libamdhip64.so.6."""
        return self._as_path(self.find_library(name), name)

    def tool(self, name: str) -> Path:
        """The path of a program, such as ld.lld."""
        return self._as_path(self.find_tool(name), name)

    def header(self, name: str) -> Path:
        """The path of a header, named as in an #include."""
        return self._as_path(self._find_in(["include"], name), name)

    def locate(self, name: str) -> Path:
        """The path of a header, bitcode file, program or library."""
        return self._as_path(self.find(name), name)

    def find(self, name: str) -> str | None:
        """Like locate, but a miss is None."""
        if name.endswith((".h", ".hpp")):
            return self._find_in(["include"], name)
        if name.endswith(".bc"):
            return self._find_in(_BITCODE_FOLDERS, name)
        return self.find_tool(name) or self.find_library(name)

    def find_tool(self, name: str) -> str | None:
        # Links stay unresolved: lld picks its flavour from the name that it is run under.
        return self._find_in(_TOOL_FOLDERS, name)

    def find_library(self, name: str) -> str | None:
        bare, version = bare_name(name), os.path.basename(name).partition(".so")[2]
        if version:
            return self._find_in(LIBRARY_FOLDERS, bare + version)
        return next(filter(None, (_library_in(prefix, bare) for prefix in self._prefixes())), None)

    def holds_rocm(self) -> bool:
        # Not .info/version, which outlives an uninstall, nor bin/ld.lld, which many a /usr has.
        return bool(
            self._find_in(_ROCM_TOOL_FOLDERS, "ld.lld")
            or any(map(self.find_library, ("amdhip64", "hsa-runtime64")))
            or any(map(self.find, ("hip/hip_runtime.h", "ocml.bc")))
        )

    def is_portable(self) -> bool:
        """Whether it is a bundle or AMD's SDK wheel, and so was not installed for this machine."""
        return os.path.isfile(f"{self.folder}/bundle.json") or os.path.basename(self.folder) == _SDK

    def _release_of_sdk(self) -> Release | None:
        site, name = os.path.split(self.folder)
        start = f"{_SDK[1:]}-"
        records = [each for each in list_folder(site) if each.startswith(start)] if name == _SDK else []
        return Release.leading(records[0][len(start) :].replace(".dist-", "-")) if records else None

    def _release_of_hip(self) -> Release | None:
        hip = self.find_library("amdhip64")
        return Release.of_hip(os.path.realpath(hip)) if hip else None

    def _prefixes(self) -> Iterator[str]:
        """Spack and Nix give each package a prefix. HIP's search path leads to the others of its ROCm."""
        yield self.folder
        real = os.path.realpath(self.folder)
        if real.startswith("/nix/store/") or os.path.isdir(f"{real}/.spack"):
            hip = _library_in(real, "libamdhip64.so")
            prefixes = (os.path.dirname(folder) for folder in (Library(hip).folders if hip else ()))
            yield from (each for each in prefixes if os.path.dirname(each) == os.path.dirname(real))

    def _find_in(self, folders: Sequence[str], name: str) -> str | None:
        paths = (
            f"{path}/{name}"
            for prefix in self._prefixes()
            for each in folders
            for path in _expand(prefix, each)
        )
        return next(filter(os.path.isfile, paths), None)

    def _as_path(self, found: str | None, name: str) -> Path:
        from pathlib import Path

        if found is None:
            raise RootNotFoundError(
                f"the ROCm in {self.folder} has no {name}. "
                f"To search for a root that has, call resolve(need=[{name!r}])."
            )
        return Path(found)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Root) and other.folder == self.folder

    def __hash__(self) -> int:
        return hash(self.folder)

    def __repr__(self) -> str:
        return f"Root({self.folder!r})"


def versioned_names(folder: str, bare: str) -> list[str]:
    """The files bare.N..., the highest N first and, of one N, the SONAME first."""
    ranked = []
    for name in list_folder(folder):
        if name.startswith(f"{bare}."):
            parts = name[len(bare) + 1 :].split(".")
            if all(part.isdecimal() for part in parts):
                ranked.append((-int(parts[0]), len(parts), name))
    return [name for _, _, name in sorted(ranked)]


def _library_in(prefix: str, bare: str) -> str | None:
    # The bare name comes last, because in a wheel it only forwards to the real library.
    folders = (f"{prefix}/{folder}" for folder in LIBRARY_FOLDERS)
    paths = (f"{folder}/{name}" for folder in folders for name in (*versioned_names(folder, bare), bare))
    return next(filter(os.path.isfile, paths), None)


def _expand(prefix: str, pattern: str) -> Iterator[str]:
    before, star, after = f"/{pattern}".partition("*")
    if not star:
        yield prefix + before
        return
    parent, start = os.path.split(prefix + before)
    versions = [name[len(start) :] for name in list_folder(parent) if name.startswith(start)]
    for version in sorted(versions, key=lambda text: (len(text.partition(".")[0]), text), reverse=True):
        yield from _expand(f"{parent}/{start}{version}", after[1:])


def list_folder(folder: str) -> list[str]:
    """The names in a folder; none when it cannot be read."""
    try:
        return os.listdir(folder)
    except OSError:
        return []

"""A folder that holds ROCm, and where each layout keeps things."""

from __future__ import annotations

import os

from .errors import RootNotFoundError
from .release import Release

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

LIBRARY_FOLDERS = ("lib", "lib64", "lib/x86_64-linux-gnu")
TOOL_FOLDERS = ("llvm/bin", "lib/llvm/bin", "bin")
BITCODE_FOLDERS = (
    "amdgcn/bitcode",
    "lib/llvm/amdgcn/bitcode",
    *(f"{folder}/amdgcn/bitcode" for folder in LIBRARY_FOLDERS),
    "lib/bitcode",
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
        return stated or self._release_of_hip()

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
            # The amdgcn link may be in another package than the folder that it leads to.
            clang = "lib/llvm/lib/clang"
            versions = sorted(list_folder(f"{self.folder}/{clang}"), reverse=True)
            inside_clang = (f"{clang}/{version}/lib/amdgcn/bitcode" for version in versions)
            return self._find_in([*BITCODE_FOLDERS, *inside_clang], name)
        return self.find_tool(name) or self.find_library(name)

    def find_tool(self, name: str) -> str | None:
        # Links stay unresolved: lld picks its flavour from the name that it is run under.
        return self._find_in(TOOL_FOLDERS, name)

    def find_library(self, name: str) -> str | None:
        stem, _, version = os.path.basename(name).partition(".so")
        bare = f"{stem}.so" if stem.startswith("lib") else f"lib{stem}.so"
        if version:
            return self._find_in(LIBRARY_FOLDERS, bare + version)
        for folder in LIBRARY_FOLDERS:
            # The bare name comes last, because in a wheel it only forwards to the real library.
            for file_name in (*self._versioned_names(folder, bare), bare):
                found = self._find_in([folder], file_name)
                if found:
                    return found
        return None

    def holds_rocm(self) -> bool:
        # Not .info/version, which outlives an uninstall, nor bin/ld.lld, which many a /usr has.
        return bool(
            self._find_in(TOOL_FOLDERS[:2], "ld.lld")
            or any(map(self.find, ("hip/hip_runtime.h", "ocml.bc", "amdhip64", "hsa-runtime64")))
        )

    def _versioned_names(self, folder: str, bare: str) -> list[str]:
        """The files bare.N..., the highest N first and, of one N, the SONAME first."""
        ranked = []
        for name in list_folder(f"{self.folder}/{folder}"):
            if name.startswith(f"{bare}."):
                parts = name[len(bare) + 1 :].split(".")
                if all(part.isdecimal() for part in parts):
                    ranked.append((-int(parts[0]), len(parts), name))
        return [name for _, _, name in sorted(ranked)]

    def _release_of_hip(self) -> Release | None:
        hip = self.find_library("amdhip64")
        return Release.of_hip(os.path.realpath(hip)) if hip else None

    def _find_in(self, folders: Iterable[str], name: str) -> str | None:
        return next(filter(os.path.isfile, (f"{self.folder}/{folder}/{name}" for folder in folders)), None)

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


def list_folder(folder: str) -> list[str]:
    """The names in a folder; none when it cannot be read."""
    try:
        return os.listdir(folder)
    except OSError:
        return []

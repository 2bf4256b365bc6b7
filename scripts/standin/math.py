"""The math libraries as AMD names and packages them, with files that stand for their data."""

from standin.repository import Link

Members = dict[str, bytes | Link]

GPUS = ("gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100")
# Library: its packages before and from 7.14, its SONAME's number in 6.x and 7.x, and what it links to.
LIBRARIES = {
    "roctx64": ("roctracer", "profiler-base", (4, 4), []),
    "roctracer64": ("roctracer", "profiler-base", (4, 4), []),
    "rocm_smi64": ("rocm-smi-lib", "base", (7, 1), []),
    "amd_smi": ("amd-smi-lib", "amdsmi", (24, 26), []),
    "hipblaslt": ("hipblaslt", "blas-host", (0, 1), []),
    "rocblas": ("rocblas", "blas-host", (4, 5), ["hipblaslt"]),
    "rocsparse": ("rocsparse", "sparse-host", (1, 1), ["roctx64"]),
    "rocsolver": ("rocsolver", "solver-host", (0, 0), ["rocblas"]),
    "hipblas": ("hipblas", "blas-host", (2, 3), ["rocblas", "rocsolver"]),
    "hipsolver": ("hipsolver", "solver-host", (0, 1), ["rocsolver"]),
    "hipsparse": ("hipsparse", "sparse-host", (1, 4), ["rocsparse"]),
    "hipsparselt": ("hipsparselt", "blas-host", (0, 0), ["roctx64"]),
    "rocfft": ("rocfft", "fft-host", (0, 0), []),
    "hipfft": ("hipfft", "fft-host", (0, 0), ["rocfft"]),
    "rocrand": ("rocrand", "rand-host", (1, 1), []),
    "hiprand": ("hiprand", "rand-host", (1, 1), ["rocrand"]),
    "MIOpen": ("miopen-hip", "dnn-host", (1, 1), ["rocblas", "roctx64"]),
    "rccl": ("rccl", "rccl-host", (1, 1), ["rocm_smi64"]),
}
_HEADER_FOLDERS = {
    "roctx64": "roctracer",
    "roctracer64": "roctracer",
    "rocm_smi64": "rocm_smi",
    "MIOpen": "miopen",
}
_WITH_KPACK = {"rocblas": "blas", "rocfft": "fft", "rocsolver": "solver"}


def soname(library: str, major: int) -> str:
    return f"lib{library}.so.{LIBRARIES[library][2][major >= 7]}"


def needs(major: int) -> dict[str, list[str]]:
    return {
        soname(name, major): [
            *(soname(each, major) for each in row[3]),
            *[f"libamdhip64.so.{major}"] * (name == "rocblas"),
        ]
        for name, row in LIBRARIES.items()
    }


def data(library: str, gpu: str | None) -> list[str]:
    """The files of one GPU, or those that all share. hipBLASLt has none for gfx908 and gfx1030."""
    if library == "rocblas":
        names = [
            f"TensileLibrary_lazy_{gpu}.dat",
            f"Kernels.so-000-{gpu}-xnack-.hsaco",
            f"Type_HH_fallback_{gpu}.hsaco",
        ]
        return [f"lib/rocblas/library/{name}" for name in (names if gpu else ["Type_HH_fallback.dat"])]
    if library in ("hipblaslt", "hipsparselt") and gpu not in ("gfx908", "gfx1030"):
        return [f"lib/{library}/library/" + (f"{gpu}/TensileLibrary_lazy.dat" if gpu else "Transform.hsaco")]
    if library == "MIOpen" and gpu:
        units = {"gfx908": "78", "gfx90a": "68", "gfx942": "130"}.get(gpu, "_36")
        return [f"share/miopen/db/{gpu}{units}.db.txt"]
    shared = {"rocfft": ["lib/rocfft_kernel_cache.db"], "rccl": ["share/rccl/msccl-algorithms/allreduce.xml"]}
    return [] if gpu else shared.get(library, [])


def radeon_contents(binaries: dict[str, bytes], major: int) -> dict[str, Members]:
    contents: dict[str, Members] = {}
    for library, (package, *_) in LIBRARIES.items():
        files = _named(name for gpu in (None, *GPUS) for name in data(library, gpu))
        contents.setdefault(package, {}).update(_library(library, binaries, major), **files)
        holder = package if package.endswith("-lib") else f"{package}-devel"
        contents.setdefault(holder, {}).update(_header(library))
    contents["rocfft"]["lib/rocfft/1.0.28/rocfft_rtc_helper"] = binaries["rocfft_rtc_helper"]
    for gpu in ("gfx90a", "gfx942"):
        contents[f"miopen-hip-{gpu}kdb"] = _named([f"share/miopen/db/{gpu}.kdb"])
    return contents


def amdrocm_contents(binaries: dict[str, bytes]) -> dict[str, Members]:
    """A package of one GPU has that GPU's name after an @."""
    contents: dict[str, Members] = {}
    for library, (_, package, *_) in LIBRARIES.items():
        group, members = package.removesuffix("-host"), _library(library, binaries, 7)
        stem = _WITH_KPACK.get(library)
        if stem:
            members[f"lib/{soname(library, 7)}.0"] += f"../.kpack/{stem}_lib_@GFXARCH@.kpack\0".encode()
        contents.setdefault(package, {}).update(members, **_named(data(library, None)))
        contents.setdefault(package if group == package else f"{group}-devel", {}).update(_header(library))
        for gpu in GPUS if group != package else ():
            names = [*data(library, gpu), *[f".kpack/{stem}_lib_{gpu}.kpack"] * bool(stem)]
            contents.setdefault(f"{group}@{gpu}", {}).update(_named(names))
    return contents


def _library(library: str, binaries: dict[str, bytes], major: int) -> Members:
    name = soname(library, major)
    return {
        f"lib/{name}.0": binaries[name],
        f"lib/{name}": Link(f"{name}.0"),
        f"lib/lib{library}.so": Link(name),
    }


def _header(library: str) -> Members:
    return _named([f"include/{_HEADER_FOLDERS.get(library, library)}/{library}.h"])


def _named(paths) -> Members:
    return {path: f"/* {path} */\n".encode() for path in paths}

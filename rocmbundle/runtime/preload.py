"""Loading libraries by path, so that whoever asks for them by name gets those.

Never with RTLD_GLOBAL: comgr's LLVM would capture Triton's.
"""

from __future__ import annotations

import ctypes
import os

from .library import Library, bare_name


def open_loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def open_library(library: Library, seen: tuple[str, ...] = ()) -> ctypes.CDLL:
    """After those beside it that it needs, which $LD_LIBRARY_PATH could replace. Raises OSError."""
    # A copy with this SONAME may be loaded from elsewhere; opening ours by path would then map both.
    if library.soname and (loaded := open_loaded(library.soname)):
        return loaded
    for name in library.needed:
        path = f"{library.folders[0]}/{name}"
        if name not in seen and os.path.isfile(path) and not open_loaded(name):
            try:  # noqa: SIM105 - contextlib is slow to import
                open_library(Library(path), (*seen, name))
            except OSError:
                pass  # it may load only together with what needs it
    return ctypes.CDLL(library.path)


def answer_to_bare_name(library: Library) -> None:
    """Let dlopen("libamdhip64.so") find a library that is loaded. A symbolic link cannot do that."""
    bare = bare_name(library.path)
    if library.soname and not open_loaded(bare) and hasattr(os, "memfd_create"):
        from .elf.forwarder import make_forwarder

        # It stays open, since the loader would take the next file with this number for the same library.
        descriptor = os.memfd_create("rocmbundle")
        os.write(descriptor, make_forwarder(bare, library.soname))
        ctypes.CDLL(f"/proc/self/fd/{descriptor}")

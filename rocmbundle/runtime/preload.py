"""Loading libraries by path, so that whoever asks for them by name gets those.

Never with RTLD_GLOBAL: comgr's LLVM would capture Triton's.
"""

from __future__ import annotations

import os

from .library import Library, bare_name


def open_path(path: str, mode: int = os.RTLD_LOCAL) -> None:
    """Raises OSError."""
    try:
        from _ctypes import dlopen  # ctypes itself would be a third of an activation's time
    except ImportError as error:
        raise OSError(str(error)) from None
    dlopen(path, mode)


def is_loaded(name: str) -> bool:
    try:
        open_path(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def open_library(library: Library, seen: tuple[str, ...] = ()) -> str:
    """After those beside it that $LD_LIBRARY_PATH could replace. Returns a name for it; raises OSError."""
    # A copy with this SONAME may be loaded from elsewhere; opening ours by path would then map both.
    if library.soname and is_loaded(library.soname):
        return library.soname
    for name in () if library.prefers_neighbours else library.needed:
        path = f"{library.folders[0]}/{name}"
        if name not in seen and os.path.isfile(path) and not is_loaded(name):
            try:  # noqa: SIM105 - contextlib is slow to import
                open_library(Library(path), (*seen, name))
            except OSError:
                pass  # it may load only together with what needs it
    open_path(library.path)
    return library.path


def answer_to_bare_name(library: Library) -> None:
    """Let dlopen("libamdhip64.so") find a library that is loaded. A symbolic link cannot do that."""
    bare, folder = bare_name(library.path), library.folders[0]
    if not (library.soname and hasattr(os, "memfd_create")) or is_loaded(bare):
        return
    from .elf.forwarder import make_forwarder

    if os.path.isfile(f"{folder}/{bare}") and not {":", "$"} & {*folder}:
        # The loader gives a library each name that something has needed it by.
        helper = make_forwarder(f"rocmbundle-{bare}", bare, folder)
    else:
        helper = make_forwarder(bare, library.soname)
    # It stays open, since the loader would take the next file with this number for the same library.
    descriptor = os.memfd_create("rocmbundle")
    os.write(descriptor, helper)
    open_path(f"/proc/self/fd/{descriptor}")

"""Which GPUs a file has code for.

Offload bundles are specified in https://clang.llvm.org/docs/ClangOffloadBundler.html
"""

from __future__ import annotations

import mmap
import re
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from rocmbundle.elf.content import open_image
from rocmbundle.model.content import Content
from rocmbundle.runtime.elf import layout
from rocmbundle.runtime.errors import ElfError

PLAIN_MAGIC, COMPRESSED_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
ANY_GPU = "amdgcnspirv"  # compiled for the GPU at run time

_SECTION = b".hip_fatbin\0"
_START = re.compile(PLAIN_MAGIC + b"|" + COMPRESSED_MAGIC + b"[\1-\3]\0[\0\1]\0")
_TARGET = re.compile(rb"amd-amdhsa-[\w]*-(gfx\d+(?:-\d)?-generic|gfx[0-9a-f]{3,4}|amdgcnspirv)")
_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the ID
_COMPRESSED_HEADER_SIZES = {1: 20, 2: 24, 3: 32}
_LARGEST_TABLE = 1 << 16  # of a bundle's entries
_LARGEST_BLOCK = 1 << 18  # of what must be read before zstd gives its first bytes


def gpu_targets(path: Path, label: str) -> set[str]:
    """Of a library with a fat binary, a code object or an offload bundle. Raises ElfError."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:4] != layout.MAGIC:
            start, end = 0, len(data)
        elif data[18:20] == layout.EM_AMDGPU.to_bytes(2, "little"):
            return {found.decode() for found in _TARGET.findall(data)}
        else:
            start, end = _fat_binary(path, label)
        try:
            return set(_targets_of_bundles(data, start, end))
        except (ValueError, struct.error) as error:
            raise ElfError(
                f"{label} has a damaged offload bundle ({error}). Name the GPUs with --gpu."
            ) from None


def _fat_binary(path: Path, label: str) -> tuple[int, int]:
    with open_image(Content.of_file(path), label) as image:
        if image and image.header.shstrndx < len(image.sections):
            table = image.sections[image.header.shstrndx]
            names = image.read(table.offset, table.size)
            for section in image.sections:
                if names.startswith(_SECTION, section.name) and section.type != layout.SHT_NOBITS:
                    return min(section.offset, image.size), min(section.offset + section.size, image.size)
    return 0, 0


def _targets_of_bundles(data: mmap.mmap, position: int, end: int) -> Iterator[str]:
    """The linker puts one bundle after another, with padding between."""
    while found := _START.search(data, position, end):
        start = found.start()
        if found[0] == PLAIN_MAGIC:
            names, size = _entries(data[start : start + _LARGEST_TABLE])
        else:
            version, method = struct.unpack_from("<HH", data, start + 4)
            packed = start + _COMPRESSED_HEADER_SIZES[version]
            names, _ = _entries(_first_bytes(data[packed : packed + _LARGEST_BLOCK], is_zstd=method == 1))
            size = (
                0 if version == 1 else struct.unpack_from("<I" if version == 2 else "<Q", data, start + 8)[0]
            )
        yield from (target[1].decode() for name in names if (target := _TARGET.search(name)))
        position = min(max(start + size, found.end()), end)


def _entries(bundle: bytes) -> tuple[list[bytes], int]:
    """Their IDs, and the size of the whole."""
    if not bundle.startswith(PLAIN_MAGIC):
        raise ValueError("it holds something else")
    (count,), position = struct.unpack_from("<Q", bundle, len(PLAIN_MAGIC)), len(PLAIN_MAGIC) + 8
    names, end = [], 0
    for _ in range(count):
        offset, size, length = _ENTRY.unpack_from(bundle, min(position, len(bundle)))
        position += _ENTRY.size + length
        names.append(bundle[position - length : position])
        end = max(end, offset + size)
    return names, end


def _first_bytes(packed: bytes, *, is_zstd: bool) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # clang compresses with a window as large as the bundle. Only the start of it is ever filled here.
    options = {int(zstd.DecompressionParameter.window_log_max): 31}
    try:
        decompressor = zstd.ZstdDecompressor(options=options) if is_zstd else zlib.decompressobj()
        return decompressor.decompress(packed, _LARGEST_TABLE)
    except (zstd.ZstdError, zlib.error) as error:
        raise ValueError(error) from None

"""Names of GPUs, and finding them in machine code."""

import contextlib
import struct
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import fat_library, offload_bundle
from rocmbundle.elf.offload import gpu_targets
from rocmbundle.model.gpus import Gpus, products
from rocmbundle.repo.decompression import zstd
from rocmbundle.runtime.errors import ElfError, UsageError


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("gfx90a;gfx942", "gfx90a gfx942"),
        (" GFX90A:xnack+ gfx90a:sramecc+:xnack-,gfx908-xnack-\r\n", "gfx908 gfx90a"),
        ("MI300X, mi200", "gfx90a gfx942"),
        ("RX 7900 XTX RX 6800 XT gfx906", "gfx1030 gfx1100 gfx906"),
        ("AMD Radeon RX7900XT; Instinct MI-250X", "gfx1100 gfx90a"),
        ("gfx94X-dcgpu", "gfx940 gfx941 gfx942"),
        ("RDNA4", "gfx1200 gfx1201"),
        ("gfx9-4-generic", "gfx940 gfx941 gfx942 gfx950"),
        ("gfx1310", "gfx1310"),
        ("None", ""),
    ],
)
def test_gpus_are_read_as_people_write_them(text, targets):
    assert Gpus.parse([text]).targets == tuple(targets.split())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gfx94", "Did you mean"),
        ("MI3000X", "Did you mean 'mi300x'"),
        ("all,gfx942", "stand alone"),
        (";", "expected a GPU"),
    ],
)
def test_what_is_no_gpu_is_refused(text, words):
    with pytest.raises(UsageError, match=words):
        Gpus.parse([text])


@given(
    st.lists(
        st.sampled_from([(gfx, name) for gfx, names in products().items() for name in names]), min_size=1
    ),
    st.sampled_from(", ;"),
)
def test_any_list_of_products_gives_their_targets(chosen, separator):
    text = separator.join(name for _, name in chosen)

    assert set(Gpus.parse([text.swapcase()]).targets) == {gfx for gfx, _ in chosen}


@pytest.mark.parametrize(
    ("path", "served", "not_served"),
    [
        ("db/gfx90878.HIP.fdb.txt", "gfx908", "gfx90a"),
        ("db/gfx942130.db.txt", "gfx942", "gfx940"),
        ("db/gfx90a68.db", "gfx90a", "gfx906"),
        ("db/gfx1030_36.db.txt", "gfx1030", "gfx1031"),
        ("miopen-hip-gfx90akdb", "gfx90a", "gfx908"),
        ("Kernels.so-000-gfx90a-xnack-.hsaco", "gfx90a:xnack+", "gfx900"),
        ("Type_HH_fallback_gfx1030.hsaco", "gfx1030", "gfx1100"),
        ("library/gfx1250v0/a.dat", "gfx1250", "gfx1200"),
        ("amd-gfx11xx/a.aks2", "gfx1100", "gfx1030"),
        ("blas_lib_gfx110X.kpack", "gfx1102", "gfx1150"),
        ("Kernels.so-000-gfx10-3-generic.hsaco", "gfx1031", "gfx1010"),
        ("Kernels.so-000-gfx9-generic.hsaco", "gfx906", "gfx90a"),
        ("Kernels.so-000-gfx13-generic.hsaco", "gfx1310", "gfx1201"),
    ],
)
def test_a_file_is_dropped_only_for_another_gpu(path, served, not_served):
    assert [Gpus.parse([name]).need(path) for name in (served, not_served, "all", "none")] == [
        True,
        False,
        True,
        False,
    ]
    assert Gpus.parse([not_served]).need("lib/rocblas/library/Type_HH_fallback.dat")


def compressed(bundle, version, method):
    packed = zstd.compress(bundle) if method else zlib.compress(bundle)
    sizes = {1: "<I", 2: "<II", 3: "<QQ"}[version]
    total = 16 + struct.calcsize(sizes) + len(packed)
    fields = struct.pack(sizes, *[total] * (version > 1), len(bundle))
    return b"CCOB" + struct.pack("<HH", version, method) + fields + bytes(8) + packed


@pytest.mark.parametrize("form", [None, (1, 0), (2, 1), (3, 1), (3, 0)], ids=str)
def test_the_targets_of_every_bundle_in_a_fat_binary_are_found(form):
    # What a code object holds must not be taken for a target.
    decoy = offload_bundle(["gfx803"]) if form is None else b""
    bundles = [offload_bundle(["gfx90a:xnack+", "gfx942"], decoy), offload_bundle(["gfx11-generic"])]
    section = b"".join((compressed(each, *form) if form else each).ljust(4096, b"\0") for each in bundles)
    Path("a.so").write_bytes(fat_library(section))
    Path("a.hipfb").write_bytes(section)

    for name in ("a.so", "a.hipfb"):
        assert gpu_targets(Path(name), name) == {"gfx90a", "gfx942", "gfx11-generic"}


@settings(max_examples=300)
@given(st.sampled_from([None, (2, 1), (3, 0)]), st.integers(0, 400), st.binary(max_size=8), st.booleans())
def test_a_damaged_bundle_raises_only_our_error(form, position, damage, is_cut):
    bundle = offload_bundle(["gfx90a", "gfx942"])
    data = compressed(bundle, *form) if form else bundle
    position = 4 + position % (len(data) - 4)
    Path("a").write_bytes(data[:position] + damage + (b"" if is_cut else data[position + len(damage) :]))

    with contextlib.suppress(ElfError):
        assert all(name.startswith("gfx") for name in gpu_targets(Path("a"), "a"))

"""Kernels that test_real_triton.py has each Triton compile. Triton reads their source from this file."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(a, b, c, depth, block: tl.constexpr):
    span = tl.arange(0, block)
    rows, columns = tl.program_id(0) * block + span, tl.program_id(1) * block + span
    total = tl.zeros((block, block), tl.float32)
    for start in range(0, depth, block):
        left = tl.load(a + rows[:, None] * depth + start + span[None, :])
        right = tl.load(b + (start + span[:, None]) * depth + columns[None, :])
        total += tl.dot(left, right)
    tl.store(c + rows[:, None] * depth + columns[None, :], total)


@triton.jit
def stream_k(a, b, c, locks, block: tl.constexpr):
    """Each program adds its share of the depth to one tile, in turn."""
    span, share = tl.arange(0, block), tl.program_id(0)
    tile = span[:, None] * block + span[None, :]
    left = tl.load(a + share * block * block + tile, cache_modifier=".cg")
    right = tl.load(b + share * block * block + tile, cache_modifier=".cg")
    part = tl.dot(left, right)
    while tl.atomic_cas(locks, share, share) != share:
        pass
    if share == 0:
        tl.store(c + tile, part, cache_modifier=".wt")
    else:
        tl.atomic_add(c + tile, part)
    tl.atomic_xchg(locks, share + 1)


def compile_all(gpu):
    """The start of each code object, in hex, and its assembly."""
    results = {}
    for kernel, last, options in (
        (matmul, "i32", {"waves_per_eu": 2, "kpack": 2, "matrix_instr_nonkdim": 16}),
        (stream_k, "*i32", {}),
    ):
        types = ["*fp16", "*fp16", "*fp32", last]
        if triton.__version__.startswith("3.0"):
            source = ASTSource(kernel, dict(enumerate(types)), {4: 64})
        else:
            source = ASTSource(
                kernel, dict(zip(kernel.arg_names, [*types, "constexpr"], strict=True)), {"block": 64}
            )
        compiled = triton.compile(source, target=GPUTarget("hip", gpu, 64), options=options)
        results[kernel.__name__] = compiled.asm["hsaco"][:64].hex(), compiled.asm["amdgcn"]
    return results

"""Adds two vectors. Nothing here knows of ROCm: the build puts it in, with one line that activates it."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(x, y, result, count, block: tl.constexpr):
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    inside = offsets < count
    tl.store(result + offsets, tl.load(x + offsets, inside) + tl.load(y + offsets, inside), inside)


def compile_for(gpu: str = "gfx90a") -> bytes:
    """The code object for a CDNA GPU, which need not be present."""
    signature = {"x": "*fp32", "y": "*fp32", "result": "*fp32", "count": "i32", "block": "constexpr"}
    source = ASTSource(add, signature, constexprs={"block": 1024})
    return triton.compile(source, target=GPUTarget("hip", gpu, 64)).asm["hsaco"]

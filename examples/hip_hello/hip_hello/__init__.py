"""Compiles GPU kernels with hiprtc. That needs no GPU, but it needs the whole HIP runtime."""

from ._native import compile_kernel, runtime_version

__all__ = ["SAXPY", "compile_kernel", "runtime_version"]

SAXPY = """
extern "C" __global__ void saxpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""

"""a * x + y, on an AMD GPU."""

import ctypes
import os

_saxpy = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libsaxpy.so")).saxpy
_saxpy.argtypes = [ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
_saxpy.restype = ctypes.c_char_p


def saxpy(a: float, x: list[float], y: list[float]) -> list[float]:
    """Raises RuntimeError with the name of HIP's error, such as hipErrorNoDevice."""
    if len(x) != len(y):
        raise ValueError("x and y differ in length")
    floats = ctypes.c_float * len(x)
    result = floats(*y)
    if error := _saxpy(a, floats(*x), result, len(x)):
        raise RuntimeError(error.decode())
    return list(result)

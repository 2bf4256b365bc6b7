"""Runs in a child of `verify`, as a script: a crash here is a finding there.

Its argument is a list in JSON: a file for the answer, the name of a function, and that function's arguments.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

KERNEL = b'extern "C" __global__ void triple(int *x) { x[threadIdx.x] = 3 * x[threadIdx.x] + 1; }'
THREADS = 64
_NO_DEVICE = (100, 101)  # 5.2 says hipErrorInvalidDevice
_TO_DEVICE, _TO_HOST = 1, 2


class ProbeError(Exception):
    pass


def load(path: str) -> None:
    """With every symbol bound, as Python does. An extension for another Python gets a second, lazy try."""
    loader = ctypes.CDLL(None)
    loader.dlopen.restype, loader.dlerror.restype = c_void_p, c_char_p
    if not loader.dlopen(os.fsencode(path), os.RTLD_NOW):
        error = os.fsdecode(loader.dlerror())
        if not (is_for_another_python(path, error) and loader.dlopen(os.fsencode(path), os.RTLD_LAZY)):
            raise ProbeError(error)


def is_for_another_python(path: str, error: str) -> bool:
    lacks_symbol = "undefined symbol: Py" in error or "undefined symbol: _Py" in error
    return error.startswith("libpython") or (lacks_symbol and not path.endswith(EXTENSION_SUFFIXES[0]))


def compile_for(path: str, gpu: str | None) -> str:
    """The code object, in hex. With no GPU named, it is for the one that is there."""
    hiprtc = ctypes.CDLL(path)
    program, size = c_void_p(), c_size_t()
    options = [f"--gpu-architecture={gpu}".encode()] if gpu else []
    _call(hiprtc, "hiprtcCreateProgram", byref(program), KERNEL, b"triple.hip", 0, None, None)
    if status := hiprtc.hiprtcCompileProgram(program, len(options), (c_char_p * 1)(*options)):
        _call(hiprtc, "hiprtcGetProgramLogSize", program, byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        hiprtc.hiprtcGetProgramLog(program, log)
        raise ProbeError(f"hiprtcCompileProgram returned {status}\n{os.fsdecode(log.value)}")
    _call(hiprtc, "hiprtcGetCodeSize", program, byref(size))
    code = ctypes.create_string_buffer(size.value)
    _call(hiprtc, "hiprtcGetCode", program, code)
    return code.raw.hex()


def launch(path: str, hiprtc: str, hsa: str | None) -> list[int] | None:
    """What the kernel makes of 0, 1, 2 ... None when HIP sees no device."""
    if hsa:
        load(hsa)
    hip = ctypes.CDLL(path)
    count = c_int()
    status = hip.hipGetDeviceCount(byref(count))
    if status in _NO_DEVICE or not (status or count.value):
        return None
    if status:
        raise ProbeError(f"hipGetDeviceCount returned {status}")
    code = bytes.fromhex(compile_for(hiprtc, None))
    module, function, memory = c_void_p(), c_void_p(), c_void_p()
    numbers = (c_int * THREADS)(*range(THREADS))
    size = c_size_t(ctypes.sizeof(numbers))
    _call(hip, "hipModuleLoadData", byref(module), code)
    _call(hip, "hipModuleGetFunction", byref(function), module, b"triple")
    _call(hip, "hipMalloc", byref(memory), size)
    _call(hip, "hipMemcpy", memory, numbers, size, _TO_DEVICE)
    arguments = (c_void_p * 1)(ctypes.addressof(memory))
    _call(
        hip, "hipModuleLaunchKernel", function, 1, 1, 1, THREADS, 1, 1, 0, c_void_p(), arguments, c_void_p()
    )
    _call(hip, "hipDeviceSynchronize")
    _call(hip, "hipMemcpy", numbers, memory, size, _TO_HOST)
    return list(numbers)


def _call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        raise ProbeError(f"{name} returned {status}")


def _mapped() -> set[str]:
    with open("/proc/self/maps", "rb") as file:
        return {os.fsdecode(line[line.index(b"/") : -1]) for line in file if b"/" in line}


def _main() -> None:
    output, name, *arguments = json.loads(sys.argv[1])
    before = _mapped()
    answer: dict[str, Any] = {}
    try:
        answer["result"] = globals()[name](*arguments)
    except (ProbeError, OSError, AttributeError) as error:
        answer["error"] = str(error)
    with open(output, "w", encoding="ascii") as file:
        json.dump({**answer, "mapped": sorted(_mapped() - before)}, file)


if __name__ == "__main__":
    _main()

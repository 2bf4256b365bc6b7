"""The GPUs and the driver, as sysfs and /dev show them."""

from __future__ import annotations

import errno
import grp
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from rocmbundle.checks.check import Check, ok, problem
from rocmbundle.runtime.activation import is_wsl, wsl_hsa

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_AMD = "0x1002"
_GPU_CLASSES = ("0x03", "0x12")  # display controllers, and accelerators such as the MI300X
_CONTAINER_MARKS = (".dockerenv", "run/.containerenv", "var/run/secrets/kubernetes.io", ".singularity.d")
_PASS_DEVICES = "Start the container with --device /dev/kfd --device /dev/dri."

GfxVersion = tuple[int, int, int]


class Machine:
    """`top` is /, or a tree that stands for it."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._topology = top / "sys/class/kfd/kfd/topology/nodes"
        nodes = [_properties(node / "properties") for node in sorted(self._topology.glob("*"))]
        self._nodes = [node for node in nodes if node.get("simd_count")]
        self._has_hidden_nodes = {} in nodes  # a cgroup that bars a GPU bars its properties too
        numbers = (node.get("gfx_target_version", 0) for node in self._nodes)
        self.gpus: list[GfxVersion] = [(n // 10000, n // 100 % 100, n % 100) for n in numbers if n]

    def check_driver(self) -> Iterator[Check]:
        if is_wsl(str(self._top)):
            if hsa := wsl_hsa(str(self._top)):
                yield ok("WSL2", f"the GPU is reached through /dev/dxg, with {hsa}")
            else:
                remedy = "Install AMD's ROCm for WSL, or point $ROCM_PATH at it."
                yield problem(
                    "WSL2", "there is no HSA runtime for WSL, and a wheel's own cannot use /dev/dxg", remedy
                )
        elif not self._topology.is_dir():
            yield self._no_driver()
        elif not (self._nodes or self._has_hidden_nodes):
            yield problem(
                "driver", "amdgpu is loaded, but offers no GPU for compute", "See `dmesg | grep -i kfd`."
            )
        else:
            names = ", ".join(map(gfx_name, self.gpus)) or "a GPU that it does not name"
            yield ok("driver", f"amdgpu is loaded, with {names}")
            yield self._check_devices()

    def check_override(self, environ: Mapping[str, str]) -> tuple[list[Check], list[GfxVersion]]:
        """Also the GPUs as HSA will report them."""
        text = environ.get(OVERRIDE)
        if text is None:
            return [], self.gpus
        match = re.fullmatch(r"\s*(\d{1,2})\.(\d{1,3})\.(\d{1,3})\s*", text, re.ASCII)
        if match is None:
            return [
                problem(OVERRIDE, f"{text!r} is not a version such as 10.3.0", "Unset it, or correct it.")
            ], self.gpus
        claimed = (int(match[1]), int(match[2]), int(match[3]))
        if unlike := [gpu for gpu in self.gpus if _family(gpu) != _family(claimed)]:
            detail = f"{text} means {gfx_name(claimed)}, whose code a {gfx_name(unlike[0])} cannot run"
            return [problem(OVERRIDE, detail, "Unset it, or name a GPU of the same family.")], self.gpus
        return [ok(OVERRIDE, f"GPUs pass for {gfx_name(claimed)}")], [claimed]

    def _no_driver(self) -> Check:
        devices = (self._top / "sys/bus/pci/devices").glob("*")
        if any(
            _text(each / "vendor") == _AMD and _text(each / "class").startswith(_GPU_CLASSES)
            for each in devices
        ):
            remedy = "On the host, run `sudo modprobe amdgpu`; if that fails, install AMD's driver."
            return problem(
                "driver", "there is an AMD GPU, but amdgpu is not loaded, or has no compute support", remedy
            )
        return problem(
            "driver", "this machine has no AMD GPU", "Run kernels on one that has. Compiling needs none."
        )

    def _check_devices(self) -> Check:
        """One usable GPU is enough: a job is often given only some."""
        renderers = [f"dev/dri/renderD{node.get('drm_render_minor')}" for node in self._nodes]
        faults = list(map(self._fault_of, renderers or ["dev/dri"]))
        return (
            self._fault_of("dev/kfd")
            or (all(faults) and faults[0])
            or ok("devices", "/dev/kfd and a GPU can be opened")
        )

    def _fault_of(self, device: str) -> Check | None:
        try:
            os.close(os.open(self._top / device, os.O_RDWR))
        except OSError as error:
            if error.errno == errno.EACCES:
                return self._no_permission(device)
            if error.errno == errno.EPERM or any((self._top / mark).exists() for mark in _CONTAINER_MARKS):
                return problem("container", f"/{device} has not been passed in", _PASS_DEVICES)
            remedy = f"Run `sudo udevadm trigger`. Or, in a container: {_PASS_DEVICES}"
            return problem("devices", f"/{device}: {error.strerror}", remedy)
        return None

    def _no_permission(self, device: str) -> Check:
        number = (self._top / device).stat().st_gid
        name = str(number)
        with suppress(KeyError):
            name = grp.getgrgid(number).gr_name
        return problem(
            "permission",
            f"you may not open /{device}, which belongs to the group {name} ({number})",
            f"Run `sudo usermod -aG {name} $USER` and log in again; for a container, --group-add {number}.",
        )


def gfx_name(version: GfxVersion) -> str:
    return "gfx{}{:x}{:x}".format(*version)


def _family(version: GfxVersion) -> tuple[int, ...]:
    """gfx11.5 runs the code of gfx11.0, but gfx9.4 and gfx10.3 differ from those before them."""
    if version in ((9, 0, 8), (9, 0, 10)):  # they have matrix units, and each its own
        return version
    return version[:1] if version[0] == 11 else version[:2]


def _properties(path: Path) -> dict[str, int]:
    rows = (line.partition(" ") for line in _text(path).splitlines())
    return {name: int(value) for name, _, value in rows if value.isdecimal()}


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="ascii", errors="replace").strip()
    except OSError:
        return ""

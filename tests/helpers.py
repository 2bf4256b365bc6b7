"""Building inputs and judging outputs, with tools that owe nothing to rocmbundle."""

import base64
import hashlib
import json
import os
import shutil
import struct
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import installer
import pytest
from elftools.elf.elffile import ELFFile
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from standin.compiler import compile_c
from standin.repository import write_repository
from standin.tiny import probe_name

ROCMBUNDLE = Path(sysconfig.get_path("scripts"), "rocmbundle")
SHARED_DATA = Path(__file__).parents[2] / "shared/data"
needs_shared_data = pytest.mark.skipif(
    not SHARED_DATA.exists(), reason="the records of AMD's servers are not part of the project"
)
BUNDLE = "demo/third_party/rocm"
CALL_EXTENSION = "import demo; result = demo.library.probe__ext()"
LOADING_INIT = b'''"""A package that loads its library when imported."""
import ctypes, os
library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "_ext.so"))
'''


def needs_programs(*names):
    """Skip where they are missing, but never in CI."""
    missing = [name for name in names if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing) and not os.environ.get("CI"), reason=f"needs {missing}")


needs_namespaces = pytest.mark.skipif(
    not os.environ.get("CI")
    and subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode != 0,
    reason="needs unshare, for mounts of its own",
)


def in_chunks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def reply(handler, status, body=b"", *, length=None, headers=()):
    """Answer a request to the stand-in server."""
    handler.send_response(status)
    for header in [("Content-Length", str(len(body) if length is None else length)), *headers]:
        handler.send_header(*header)
    handler.end_headers()
    handler.wfile.write(body)
    return True


def served_bytes(handler):
    return Path(handler.translate_path(handler.path)).read_bytes()


def mirror_of(rpms, folder, place="rocm/el8/6.2/main"):
    write_repository(folder / place, rpms)
    return folder


def package_named(rpms, name):
    return next(rpm for rpm in rpms if rpm.name == name)


def library_calling(*libraries, name="_ext.so", flags=(), extra=""):
    """The bytes of a library whose one function returns 1 when the function of each of these does."""
    probes = [probe_name(Path(library).name) for library in libraries]
    source = "".join(f"int {probe}(void);" for probe in probes) + extra
    calls = "".join(f"{probe}() && " for probe in probes)
    source += f"int {probe_name(name)}(void) {{ return {calls}1; }}"
    with tempfile.TemporaryDirectory() as scratch:
        return compile_c(Path(scratch, name), source, links=libraries, flags=flags).read_bytes()


def offload_bundle(gpus, code=b"code"):
    """As clang-offload-bundler writes one."""
    names = [b"host-x86_64-unknown-linux-gnu-"]
    for gpu in gpus:
        names.append(f"hipv4-{'spirv64' if 'spirv' in gpu else 'amdgcn'}-amd-amdhsa--{gpu}".encode())
    start = 32 + sum(24 + len(name) for name in names)
    entries = (struct.pack("<3Q", start, len(code), len(name)) + name for name in names)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + b"".join(entries) + code


def fat_library(section):
    numbers = ",".join(map(str, section))
    return library_calling(extra=f'__attribute__((section(".hip_fatbin"))) const char fat[] = {{{numbers}}};')


def make_wheel(
    folder, files, *, name="demo", tag="cp310-abi3-linux_x86_64", requires=(), build="", tamper=None
):
    """`tamper` may change the members after RECORD is made."""
    info = f"{name}-1.0.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n" + "".join(
        f"Requires-Dist: {r}\n" for r in requires
    )
    pure = str(tag.endswith("any")).lower()
    members = {
        **files,
        f"{info}/METADATA": metadata.encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {pure}\nTag: {tag}\n\n".encode(),
    }
    rows = [f'"{path}",sha256={record_hash(data)},{len(data)}\n' for path, data in members.items()]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    if tamper:
        tamper(members)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-1.0-{build}{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            entry = zipfile.ZipInfo(member, (2024, 5, 6, 7, 8, 10))
            entry.external_attr = (0o100755 if data.startswith((b"\x7fELF", b"#!")) else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return path


def record_hash(data, algorithm="sha256"):
    return base64.urlsafe_b64encode(hashlib.new(algorithm, data).digest()).rstrip(b"=").decode()


def members_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def install(wheel, site):
    """With pypa/installer, which checks every member against RECORD."""
    elsewhere = {scheme: str(site.parent / scheme) for scheme in ("scripts", "data", "headers")}
    schemes = {"purelib": str(site), "platlib": str(site), **elsewhere}
    with WheelFile.open(wheel) as source:
        source.validate_record()
        installer.install(source, SchemeDictionaryDestination(schemes, sys.executable, "posix"), {})
    return site


def run_python(code, *, site=None, python=sys.executable, env=None, cwd="/", prefix=()):
    """Run code in a child with an empty environment. Returns its `result` and the libraries it mapped."""
    program = (
        f"import sys; sys.path[:0] = {[str(site)] if site else []!r}; result = None\n{code}\n"
        "import json; lines = open('/proc/self/maps', encoding='utf-8').read().splitlines()\n"
        "print(json.dumps([result, sorted({line.split(maxsplit=5)[-1] for line in lines if '.so' in line})]))"
    )
    command = [*prefix, python, "-I", *(["-S"] if site else []), "-c", program]
    child = subprocess.run(command, env=env or {}, cwd=cwd, capture_output=True, text=True)
    assert (child.returncode, child.stderr) == (0, ""), child.stderr
    result, mapped = json.loads(child.stdout)
    return result, set(map(Path, mapped))


def newly_mapped(mapped, python=sys.executable):
    """Without what Python itself brings."""
    return mapped - run_python("import ctypes", python=python)[1]


def dynamic_entries(path):
    """The text-valued dynamic entries, as pyelftools reads them through the segments."""
    with open(path, "rb") as file:
        (segment,) = ELFFile(file).iter_segments("PT_DYNAMIC")
        entries = {"needed": [], "soname": [], "rpath": [], "runpath": []}
        for tag in segment.iter_tags():
            kind = tag.entry.d_tag.removeprefix("DT_").lower() if isinstance(tag.entry.d_tag, str) else None
            if kind in entries:
                entries[kind].append(getattr(tag, kind))
        return entries


def has_executable_stack(path):
    with open(path, "rb") as file:
        return all(segment["p_flags"] & 1 for segment in ELFFile(file).iter_segments("PT_GNU_STACK"))


def snapshot(folder):
    """Everything below a folder: a link as its target, a file as its bytes."""
    return {
        str(path.relative_to(folder)): str(path.readlink())
        if path.is_symlink()
        else path.is_dir() or path.read_bytes()
        for path in folder.rglob("*")
    }


def audited_tag(wheel):
    command = [sys.executable, "-m", "auditwheel", "show", "--json", wheel]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["overall_tag"]


def description_in(wheel):
    return json.loads(members_of(wheel)[f"{BUNDLE}/bundle.json"])


# Sends itself a signal just before its Nth change to the disk, or prints how many it made.
SELF_KILLING = """
import itertools, os, signal, sys
import rocmbundle.cli, rocmbundle.usecases.download, rocmbundle.usecases.fetch, rocmbundle.usecases.vendor
signal.signal(signal.SIGINT, signal.default_int_handler)
number, last, *arguments = sys.argv[1:]
changes = itertools.count()
def watch(event, details):
    is_change = event in ("os.mkdir", "os.rename", "os.symlink", "os.remove", "os.rmdir", "ctypes.dlsym")
    if (is_change or (event == "open" and details[2] & os.O_CREAT)) and next(changes) == int(last):
        os.kill(os.getpid(), int(number))
sys.addaudithook(watch)
rocmbundle.cli.main(arguments)
print(next(changes))
"""


def run_until(number, change, *arguments):
    command = [sys.executable, "-B", "-c", SELF_KILLING, str(int(number)), str(change), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def auditwheel_repair(wheel, folder, *arguments, **variables):
    command = [sys.executable, "-m", "auditwheel", "repair", wheel, "-w", folder, *arguments]
    path = f"{ROCMBUNDLE.parent}:{os.environ['PATH']}"
    subprocess.run(command, env={**os.environ, "PATH": path, **variables}, capture_output=True, check=True)
    (repaired,) = Path(folder).iterdir()
    return repaired

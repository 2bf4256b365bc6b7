"""Usage: python -m hip_hello [GPU]"""

import sys
from pathlib import Path

import hip_hello

gpu = sys.argv[1] if len(sys.argv) > 1 else "gfx90a"
code = hip_hello.compile_kernel(hip_hello.SAXPY, gpu)
print(f"HIP {hip_hello.runtime_version()} compiled saxpy for {gpu}: a code object of {len(code)} bytes.")

mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
package = Path(hip_hello.__file__).resolve().parent
print("Libraries loaded from the wheel:")
for path in sorted(map(Path, mapped)):
    if path.is_relative_to(package):
        print(f"  {path.relative_to(package.parent)}")

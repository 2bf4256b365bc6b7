"""Build a stand-in, print the variables that point rocmbundle at it, and optionally serve it."""

import argparse
import contextlib
import shlex
import threading

from standin import real, tiny
from standin.server import serve

parser = argparse.ArgumentParser(prog="scripts/stand-in", description=__doc__)
parser.add_argument(
    "kind", choices=["real", "tiny"], help="AMD's 5.4.2 binaries, or tiny 6.2 and 7.2.4 look-alikes"
)
parser.add_argument("--serve", action="store_true", help="serve it on loopback until Ctrl-C")
arguments = parser.parse_args()

folder = (real if arguments.kind == "real" else tiny).stand_in()
with contextlib.ExitStack() as stack:
    base = stack.enter_context(serve(folder)).url if arguments.serve else folder
    print(f"export ROCMBUNDLE_MIRROR={shlex.quote(f'{base}/amd')}")
    print(f"export ROCMBUNDLE_OS_MIRROR={shlex.quote(f'{base}/almalinux')}", flush=True)
    if arguments.serve:
        with contextlib.suppress(KeyboardInterrupt):
            threading.Event().wait()

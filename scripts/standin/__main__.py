"""Build a stand-in, print the variables that point rocmbundle at it, and optionally serve it."""

import argparse
import contextlib
import shlex
import threading

from standin import real, signing, tiny, toolchain
from standin.server import serve

KINDS = {"real": real, "tiny": tiny, "toolchain": toolchain}

parser = argparse.ArgumentParser(prog="scripts/stand-in", description=__doc__)
parser.add_argument(
    "kind",
    choices=list(KINDS),
    help="AMD's 5.4.2 binaries; tiny look-alikes of 6.2, 7.2.4, 7.14 and 10.2; or Debian's compiler as 7.14",
)
parser.add_argument("--serve", action="store_true", help="serve it on loopback until Ctrl-C")
arguments = parser.parse_args()

folder = KINDS[arguments.kind].stand_in()
with contextlib.ExitStack() as stack:
    base = stack.enter_context(serve(folder)).url if arguments.serve else folder
    print(f"export ROCMBUNDLE_KEY={shlex.quote(str(signing.public_key()))}")
    print(f"export ROCMBUNDLE_MIRROR={shlex.quote(f'{base}/amd')}")
    print(f"export ROCMBUNDLE_OS_MIRROR={shlex.quote(f'{base}/almalinux')}", flush=True)
    if arguments.serve:
        with contextlib.suppress(KeyboardInterrupt):
            threading.Event().wait()

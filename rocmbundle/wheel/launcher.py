"""Starts a program that rocmbundle has moved into site-packages, where it finds its libraries."""

import os
import signal
import sys

PROGRAM = ""

if __name__ == "__main__":
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would too
        signal.signal(number, signal.SIG_DFL)
    # The first entry is this script's own folder.
    paths = [os.path.join(folder, PROGRAM) for folder in sys.path[1:] + sys.path[:1]]
    for path in filter(os.path.isfile, paths):
        os.execv(path, sys.argv)
    sys.exit(f"{sys.argv[0]}: {PROGRAM} is not on Python's path. Install its package again.")

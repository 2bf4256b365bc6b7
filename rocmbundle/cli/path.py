"""Print the ROCm root, or the path of a file in it."""

from __future__ import annotations

import argparse
import sys

from rocmbundle.cli.env import add_release_option
from rocmbundle.runtime import Release
from rocmbundle.runtime.search import Search


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="such as ld.lld, amdhip64, hip/hip_runtime.h or ocml.bc"
    )
    add_release_option(parser)
    parser.add_argument("--explain", action="store_true", help="also show the search, on stderr")
    parser.add_argument(
        "--json", action="store_true", help="print the path, the root and its release as JSON"
    )


def run(arguments: argparse.Namespace) -> None:
    name = (arguments.name or "").strip()
    release = None if arguments.rocm is None else Release.parse(arguments.rocm)
    search = Search(release=release, need=[name] if name else [])
    root = search.result()
    if arguments.explain:
        print(f"Searched:\n{search.explain()}", file=sys.stderr)
    path = root.find(name) if name else root.folder
    if arguments.json:
        import json

        print(json.dumps({"path": path, "root": root.folder, "release": root.release and str(root.release)}))
    else:
        print(path)

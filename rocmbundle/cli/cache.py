"""Show where the cache is or how large it is, or empty it."""

from __future__ import annotations

import argparse
import os


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", choices=["dir", "size", "clean"], nargs="?", help="default: show the folder and the size"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON, with sizes in bytes")


def run(arguments: argparse.Namespace) -> None:
    import json

    from rocmbundle.model.progress import format_size
    from rocmbundle.repo.cache import Cache

    cache = Cache(os.environ)
    report: dict[str, object] = {"dir": str(cache.folder)}
    text = str(cache.folder)
    if arguments.action == "clean":
        report["freed"] = freed = cache.clean()
        text = f"Freed {format_size(freed)} in {cache.folder}"
    elif arguments.action != "dir":
        report["size"] = size = cache.size()
        text = format_size(size) + ("" if arguments.action else f" in {cache.folder}")
    print(json.dumps(report) if arguments.json else text)

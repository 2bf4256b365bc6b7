"""Show the releases, builds, components and GPUs that rocmbundle knows."""

from __future__ import annotations

import argparse
from itertools import groupby


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print them as JSON")


def run(arguments: argparse.Namespace) -> None:
    import json

    from rocmbundle.model.gpus import products
    from rocmbundle.model.manifests import catalogue
    from rocmbundle.model.sources import known_distros, known_releases

    components = catalogue().components.values()
    if arguments.json:
        report = {
            "releases": list(map(str, known_releases())),
            "distros": known_distros(),
            "components": [
                {"name": each.name, "summary": each.summary, "default": each.name in catalogue().default}
                for each in components
            ],
            "gpus": products(),
        }
        print(json.dumps(report, indent=2))
        return
    print("Releases (--rocm; 6.2 means 6.2.0, and a later release works unlisted):")
    for _, series in groupby(known_releases(), key=lambda release: release[:2]):
        print("  " + "  ".join(map(str, series)))
    print(f"\nBuilds (--distro):\n  {'  '.join(known_distros())}")
    print("\nComponents (--component; * marks the default):")
    for each in components:
        print(f"{'*' if each.name in catalogue().default else ' '} {each.name:12} {each.summary}")
    print("\nGPUs (--gpu; also families such as gfx110x or RDNA3, and any later gfx name):")
    for target, names in products().items():
        if names:
            print(f"  {target:12} {', '.join(names)}")

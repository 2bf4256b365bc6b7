"""The platform tag that a wheel has earned."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rocmbundle.elf.reader import Elf
from rocmbundle.model.errors import WheelError, listing
from rocmbundle.model.manylinux import ARCHITECTURE, Policy, glibc_of, policies, stays_on_host
from rocmbundle.wheel.reader import Wheel


def check_platform(wheel: Wheel) -> None:
    for platform in sorted(tag.platform for tag in wheel.tags):
        is_ours = platform.startswith(("linux_", "manylinux")) and platform.endswith(f"_{ARCHITECTURE}")
        if not (is_ours or platform == "any"):
            raise WheelError(
                f"{wheel.path} is for {platform}, but ROCm's packages are for x86-64 Linux with glibc. "
                "Leave this wheel out."
            )


def choose_policy(wheel: Wheel, binaries: Mapping[str, Elf]) -> Policy:
    """The oldest policy that every binary meets, but none older than the wheel's author has claimed."""
    claimed = min(filter(None, (glibc_of(tag.platform) for tag in wheel.tags)), default=())
    for policy in policies():
        if not any(_breaches(policy, binaries)):
            return policy if policy.glibc >= claimed else policy.raised_to(claimed)
    raise WheelError(
        f"no manylinux tag allows what {wheel.path.name} would hold:\n"
        f"{listing(list(_breaches(policies()[-1], binaries)))}\n"
        "Build on an older system, such as the manylinux_2_28 image, or upgrade auditwheel."
    )


def retagged_name(wheel: Wheel, policy: Policy) -> str:
    return f"{wheel.path.name.rpartition('-')[0]}-{'.'.join(sorted(policy.platforms))}.whl"


def retagged_metadata(wheel: Wheel, policy: Policy) -> bytes:
    """The WHEEL file, with the new tags and marked as platform-specific."""
    tags = sorted(
        {f"{tag.interpreter}-{tag.abi}-{platform}" for tag in wheel.tags for platform in policy.platforms}
    )
    kept = [
        item for item in wheel.headers("WHEEL").items() if item[0].lower() not in ("tag", "root-is-purelib")
    ]
    items = [*kept, ("Root-Is-Purelib", "false"), *(("Tag", tag) for tag in tags)]
    return "".join(f"{key}: {value}\n" for key, value in items).encode()


def _breaches(policy: Policy, binaries: Mapping[str, Elf]) -> Iterator[str]:
    for path, elf in binaries.items():
        for library in filter(stays_on_host, elf.needed):
            if library not in policy.libraries:
                yield f"{path} needs {library}"
            versions = elf.needed_versions.get(library, ())
            banned = policy.banned_symbols.get(library, frozenset()) & elf.undefined_symbols
            for name in (*(version for version in versions if not policy.allows_version(version)), *banned):
                yield f"{path} needs {name} of {library}"

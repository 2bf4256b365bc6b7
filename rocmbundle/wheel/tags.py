"""The platform tag that a wheel has earned."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Mapping

from rocmbundle.elf.reader import Elf
from rocmbundle.model.errors import WheelError, listing, unknown_name
from rocmbundle.model.manylinux import ARCHITECTURE, DYNAMIC_LOADER, Policy, glibc_of, policies, stays_on_host
from rocmbundle.model.options import Options
from rocmbundle.runtime.errors import UsageError
from rocmbundle.wheel.name import WheelName
from rocmbundle.wheel.reader import Wheel

log = logging.getLogger(__name__)


def check_platform(wheel: Wheel, options: Options) -> None:
    """What can be refused before any work."""
    for platform in sorted(tag.platform for tag in wheel.name.tags):
        is_ours = platform.startswith(("linux_", "manylinux")) and platform.endswith(f"_{ARCHITECTURE}")
        if not (is_ours or platform == "any"):
            raise WheelError(
                f"{wheel.path} is for {platform}, but ROCm's packages are for x86-64 Linux with glibc. "
                "Leave this wheel out."
            )
        if platform == "any" and not options.update_tags:
            raise UsageError(f"{wheel.path} will no longer suit any platform. Leave out --no-update-tags.")
    _asked_policy(options)


def choose_platforms(
    file_name: str, own: Mapping[str, Elf], bundled: Mapping[str, Elf], options: Options
) -> tuple[str, ...]:
    """Those of --plat, and of the oldest policy that every binary meets, as auditwheel has it.

    We add none that is older than the wheel's author has claimed.
    """
    if not options.disable_isa_ext_check:
        _check_processors(file_name, own, bundled)
    tags = WheelName.parse(file_name).tags
    binaries = {**bundled, **own}
    asked = _asked_policy(options)
    best = next((policy for policy in policies() if not any(breaches(policy, binaries))), None)
    if best is None or (asked and any(breaches(asked, binaries))):
        refusal = f"{asked.platforms[0]} does not allow" if asked else "no manylinux tag allows"
        other_way = f"pass --plat {best.platforms[0]}" if best else "upgrade auditwheel"
        policy = asked or policies()[-1]
        remedy = "Build on an older system, such as the manylinux_2_28 image"
        if not any(breaches(policy, own)):
            remedy = "Take ROCm and its libraries from an older system, with --distro el8 --os-libs repo"
        raise WheelError(
            f"{refusal} what {file_name} would hold:\n"
            f"{listing(set(breaches(policy, binaries)))}\n"
            f"{remedy}, or {other_way}."
        )
    claimed = min(filter(None, (glibc_of(tag.platform) for tag in tags)), default=())
    if not options.update_tags:
        if claimed and claimed < best.glibc:
            raise WheelError(f"{file_name} would need {best.platforms[0]}. Leave out --no-update-tags.")
        return tuple({tag.platform for tag in tags})
    best = best if best.glibc >= claimed else best.raised_to(claimed)
    if asked is None:
        return best.platforms
    is_better = best.glibc < asked.glibc and not options.only_plat
    return (*best.platforms, *asked.platforms) if is_better else asked.platforms


def retagged_metadata(wheel: Wheel, platforms: Collection[str]) -> bytes:
    """The WHEEL file, with the new tags and marked as platform-specific."""
    tags = sorted({f"{tag.interpreter}-{tag.abi}-{name}" for tag in wheel.name.tags for name in platforms})
    kept = [
        item for item in wheel.headers("WHEEL").items() if item[0].lower() not in ("tag", "root-is-purelib")
    ]
    items = [*kept, ("Root-Is-Purelib", "false"), *(("Tag", tag) for tag in tags)]
    return "".join(f"{key}: {value}\n" for key, value in items).encode()


def _asked_policy(options: Options) -> Policy | None:
    if options.plat in (None, "auto"):
        return None
    known = {platform: policy for policy in policies() for platform in policy.platforms}
    if policy := known.get(options.plat or "") or known.get(f"{options.plat}_{ARCHITECTURE}"):
        return policy
    raise UsageError(
        f"--plat or $AUDITWHEEL_PLAT: {unknown_name('tag', str(options.plat), ['auto', *known])}"
    )


def _check_processors(file_name: str, own: Mapping[str, Elf], bundled: Mapping[str, Elf]) -> None:
    """No tag can promise more than plain x86-64. ROCm itself is exempt: its GPUs need a newer processor."""

    def demands(binaries: Mapping[str, Elf]) -> list[str]:
        return [
            f"{path} needs x86-64-v{elf.isa_level}" for path, elf in binaries.items() if elf.isa_level > 1
        ]

    if found := demands(own):
        raise WheelError(
            f"no manylinux tag allows these instruction sets of {file_name}:\n{listing(found)}\n"
            "Build for plain x86-64, or pass --disable-isa-ext-check."
        )
    if found := demands(bundled):
        log.info("The tag does not tell that:\n%s", listing(found))


def breaches(policy: Policy, binaries: Mapping[str, Elf]) -> Iterator[str]:
    for path, elf in binaries.items():
        for library in filter(stays_on_host, elf.needed):
            if library not in policy.libraries:
                yield f"{path} needs {library}"
            versions = elf.needed_versions.get(library, frozenset())
            if library == DYNAMIC_LOADER:
                versions -= {"GLIBC_PRIVATE"}  # auditwheel lets it pass
            banned = policy.banned_symbols.get(library, frozenset()) & elf.undefined_symbols
            for name in (*(version for version in versions if not policy.allows_version(version)), *banned):
                yield f"{path} needs {name} of {library}"

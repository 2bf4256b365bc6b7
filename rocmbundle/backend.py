"""A PEP 517 backend that wraps another: it gives the build a ROCm, and vendors the wheel."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rocmbundle.cli.reporting import reporting
from rocmbundle.model.errors import explaining_os_errors, unknown_name
from rocmbundle.model.options import gather_options
from rocmbundle.model.progress import Progress
from rocmbundle.runtime.errors import RocmBundleError, UsageError
from rocmbundle.usecases.build_root import build_variables, root_for_build
from rocmbundle.usecases.environment import run_path_variables
from rocmbundle.usecases.settings import Settings, VendorOptions

ConfigSettings = Mapping[str, Any] | None

_PREFIX = "rocmbundle."


def build_wheel(
    wheel_directory: str, config_settings: ConfigSettings = None, metadata_directory: str | None = None
) -> str:
    from rocmbundle.usecases.vendor import vendor_wheel

    with (
        _running(config_settings) as (settings, others, progress),
        root_for_build(settings, progress, download=True) as root,
        tempfile.TemporaryDirectory(prefix="rocmbundle-") as scratch,
    ):
        folder = os.path.abspath(wheel_directory)
        with _with_variables(build_variables(root, os.environ)):
            name = _wrapped().build_wheel(scratch, others, metadata_directory)
        return vendor_wheel(Path(scratch, name), folder, settings, progress, built_with=root).wheel.name


def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    from rocmbundle.usecases.sdist import write_sdist

    folder, project = Path(sdist_directory).absolute(), Path.cwd()
    with tempfile.TemporaryDirectory(prefix="rocmbundle-") as scratch:
        name: str = _delegate("build_sdist", scratch, config_settings)
        with _reporting(), explaining_os_errors(f"write {name}"):
            write_sdist(Path(scratch, name), folder / name, project)
    return name


def _build_editable(
    wheel_directory: str, config_settings: ConfigSettings = None, metadata_directory: str | None = None
) -> Any:
    with (
        _running(config_settings) as (settings, others, progress),
        root_for_build(settings, progress, download=True) as root,
        _with_variables({**build_variables(root, os.environ), **run_path_variables(root, os.environ)}),
    ):
        return _wrapped().build_editable(wheel_directory, others, metadata_directory)


def _get_requires(hook: str, config_settings: ConfigSettings = None) -> Any:
    return _delegate(hook, None, config_settings)


def _prepare_metadata(hook: str, metadata_directory: str, config_settings: ConfigSettings = None) -> Any:
    return _delegate(hook, metadata_directory, config_settings)


def __getattr__(name: str) -> Any:
    """A frontend goes by which optional hooks exist, so we have just those of the wrapped backend."""
    hooks: dict[str, Callable[..., Any]] = {"build_editable": _build_editable}
    for kind in ("wheel", "sdist", "editable"):
        hooks[f"get_requires_for_build_{kind}"] = partial(_get_requires, name)
        hooks[f"prepare_metadata_for_build_{kind}"] = partial(_prepare_metadata, name)
    optional = [*hooks, "UnsupportedOperation"]
    with _reporting():
        options = gather_options(Path.cwd(), os.environ)
        if options.shared:
            optional.remove("prepare_metadata_for_build_wheel")  # only the built wheel tells what it requires
        if name == "__all__" and options.backend:  # for a backend that wraps this one with `import *`
            return ["build_wheel", "build_sdist", *(each for each in optional if hasattr(_wrapped(), each))]
        if name in optional and hasattr(_wrapped(), name):
            return hooks.get(name) or getattr(_wrapped(), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _delegate(hook: str, folder: str | None, config_settings: ConfigSettings) -> Any:
    """With a ROCm only if there is one already, since these hooks download nothing."""
    with (
        _running(config_settings) as (settings, others, progress),
        root_for_build(settings, progress, download=False) as root,
        _with_variables(build_variables(root, os.environ)),
    ):
        return getattr(_wrapped(), hook)(*([] if folder is None else [folder]), others)


def _wrapped() -> Any:
    options = gather_options(Path.cwd(), os.environ)
    if options.backend is None or options.backend.partition(":")[0] == __name__:
        raise UsageError(
            "name the backend that builds your wheel in pyproject.toml:\n"
            '  [tool.rocmbundle]\n  backend = "setuptools.build_meta"'
        )
    sys.path[:0] = [folder for folder in options.backend_path if folder not in sys.path]
    try:
        backend = resolve_name(options.backend)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"cannot load the backend {options.backend}: {error}\n"
            "Check its name, and that `requires` in [build-system] lists its package."
        ) from None
    if not hasattr(backend, "build_wheel"):
        raise UsageError(
            f"{options.backend} is not a build backend: it has no build_wheel.\n"
            'Set `backend` to what `build-backend` was, such as "setuptools.build_meta".'
        )
    return backend


@contextmanager
def _running(config_settings: ConfigSettings) -> Iterator[tuple[Settings, ConfigSettings, Progress]]:
    """Takes our own settings out, since some backends refuse those that they do not know."""
    given = config_settings or {}
    others = {key: value for key, value in given.items() if not key.startswith(_PREFIX)}
    ours = {key.removeprefix(_PREFIX).replace("-", "_"): given[key] for key in given if key not in others}
    with _reporting() as progress:
        for name in ours.keys() - VendorOptions.__annotations__.keys():
            known = [_PREFIX + each.replace("_", "-") for each in VendorOptions.__annotations__]
            raise unknown_name("setting", _PREFIX + name.replace("_", "-"), known)
        if "shared" in ours:
            raise UsageError(
                f"{_PREFIX}shared comes too late for the wheel's metadata. "
                "Set `shared` in [tool.rocmbundle], or $ROCMBUNDLE_SHARED."
            )
        _wrapped()  # a wrong name shows before any download
        yield Settings.current(ours, VendorOptions), others or None, progress


@contextmanager
def _reporting() -> Iterator[Progress]:
    """A frontend shows the hook's output, in which a traceback would bury the message."""
    try:
        with reporting(bars=False) as progress:
            yield progress
    except RocmBundleError as error:
        raise SystemExit(f"rocmbundle: error: {error}") from None


@contextmanager
def _with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    before, folder = {name: os.environ.get(name) for name in variables}, os.getcwd()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.chdir(folder)
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

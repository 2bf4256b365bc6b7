"""The base error, and those that can arise at run time."""


class RocmBundleError(Exception):
    """The base of every error. Its message says what failed, where, and what to do."""


class UsageError(RocmBundleError):
    """An argument or a setting has a value that cannot be meant."""


class RootNotFoundError(RocmBundleError):
    """No root holds what was asked for."""


class ElfError(RocmBundleError):
    """An ELF file is damaged."""


class LoadError(RocmBundleError, ImportError):
    """A library was found, but cannot be loaded."""


class ConflictError(LoadError):
    """Two runtimes that cannot stand in for each other would meet in one process."""

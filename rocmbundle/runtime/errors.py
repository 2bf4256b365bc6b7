"""The base error, and those that can arise at run time."""


class RocmBundleError(Exception):
    """The base of every error. Its message says what failed, where, and what to do."""


class UsageError(RocmBundleError):
    """An argument or a setting has a value that cannot be meant."""


class RootNotFoundError(RocmBundleError):
    """No root holds what was asked for."""


class LoadError(RocmBundleError):
    """A library was found, but the dynamic loader refused it."""

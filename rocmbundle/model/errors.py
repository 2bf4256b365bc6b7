"""The errors of fetching and vendoring, and helpers for their messages."""

from __future__ import annotations

import errno
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from rocmbundle.runtime.errors import RocmBundleError, UsageError

_REMEDIES = {
    **dict.fromkeys(
        ["ENOSPC", "EDQUOT", "EFBIG"],
        "Make room there, or choose another place. Temporary files go to $TMPDIR.",
    ),
    **dict.fromkeys(["EACCES", "EPERM", "EROFS"], "Check the permissions, or choose another place."),
    **dict.fromkeys(
        ["EEXIST", "ENOTDIR"], "A file is where a folder must be: move it, or choose another place."
    ),
    "ENOENT": "Check the path.",
    "EISDIR": "Name a file. For all wheels in a folder, write FOLDER/*.whl.",
    "EMFILE": "Raise the limit of `ulimit -n`.",
}


class RepositoryError(RocmBundleError):
    """A server or mirror cannot be reached, or holds something unusable."""


class ServerError(RepositoryError):
    """A server answers with an error of its own, such as 503."""


class TransferError(RepositoryError):
    """A file is absent, cut or unlike its index: reading the index again may cure it."""


class AbsentError(TransferError):
    """The server or mirror answers, but has no such file."""


class SignatureError(RepositoryError):
    """Nothing that we trust vouches for a file."""


class BadSignatureError(SignatureError, TransferError):
    """A file differs from what a trusted key signed, perhaps only through a fault on the way."""


class OfflineError(RepositoryError):
    """The cache lacks something, and the network is not to be used."""


class LockError(RocmBundleError):
    """rocmbundle.lock is missing, damaged or out of date."""


class MissingLibraryError(RocmBundleError):
    """Something needs a library that nothing provides."""


class BundleError(RocmBundleError):
    """A bundle cannot be made, read or replaced."""


class WheelError(RocmBundleError):
    """A wheel is damaged, or cannot take a bundle."""


class FileError(RocmBundleError):
    """The operating system refused to read or write a file."""


@contextmanager
def explaining_os_errors(action: str) -> Iterator[None]:
    """Turn an OSError, such as a full disk, into a FileError that says what was being done."""
    try:
        yield
    except OSError as error:
        raise explained(error, action) from error


def explained(error: OSError, action: str) -> FileError:
    where = f" ({error.filename})" if error.filename and not action.endswith(f" {error.filename}") else ""
    remedy = _REMEDIES.get(errno.errorcode.get(error.errno or 0, ""), "Remove the cause, and try again.")
    if isinstance(error, FileNotFoundError) and not error.filename:
        remedy = "The current folder may be gone: change to one that exists."
    return FileError(f"cannot {action}: {error.strerror or error}{where}\n{remedy}")


def unknown_name(kind: str, name: str, known: Collection[str]) -> UsageError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    from difflib import get_close_matches

    nearest = get_close_matches(name, known, n=1, cutoff=0.7)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UsageError(f"unknown {kind} {name!r}.{guess} Choose from: {', '.join(known) or 'nothing'}.")


def listing(lines: Collection[str], *, most: int = 10) -> str:
    """Indented lines for a message, cut short when there are many."""
    shown = sorted(lines)[:most]
    if len(lines) > most:
        shown.append(f"and {len(lines) - most} more")
    return "\n".join(f"  {line}" for line in shown)


def printable(text: str) -> str:
    """A wheel's names, and what its code prints, must not steer the terminal."""
    return text if text.isprintable() else repr(text)


def without_credentials(text: str) -> str:
    """Text with the user and password of every URL masked, even of a URL that is mistyped."""
    return re.sub(r"(\w+://)\S*@|[^\s/=']+:\S*@", lambda match: f"{match[1] or ''}***@", text)

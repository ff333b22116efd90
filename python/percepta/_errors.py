"""The package's exceptions and warnings."""

import errno
import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from percepta import _native


class Error(Exception):
    """The base of Percepta's own errors. Each names the file, the cause and the remedy."""


class ModelError(Error):
    """The model is damaged, incomplete or of an unknown family."""


class InputError(Error, ValueError):
    """This input cannot be encoded, or these stored rows cannot be read."""


class NetworkError(Error, ConnectionError):
    """The hub cannot be reached, or has refused."""


class PerceptaWarning(UserWarning):
    """The rows were computed, but there is something to know, such as that sound was discarded."""


_BY_STATUS: dict[int, type[Exception]] = {
    1: ValueError,
    2: ModelError,
    3: InputError,
    4: OSError,
    5: NetworkError,
    6: MemoryError,
}
_BY_ERRNO = {
    errno.ENOENT: FileNotFoundError,
    errno.EACCES: PermissionError,
    errno.EISDIR: IsADirectoryError,
}


def error_of(status: int, message: str) -> Exception:
    kind = _BY_STATUS.get(status, Error)
    if kind is OSError:
        kind = next((k for n, k in _BY_ERRNO.items() if message.endswith(os.strerror(n))), kind)
    return kind(message)


@contextmanager
def library_call() -> Iterator[None]:
    """Raises the library's failures as the package's exceptions."""
    try:
        yield
    except _native.Failure as failure:
        raise error_of(*failure.args) from None


def of_item(error: Exception, index: int) -> Exception:
    """The same error, saying which input of a list met it."""
    named = type(error)(f"item {index}: {error}")
    named.index = index  # type: ignore[attr-defined]
    return named


def warn(message: str) -> None:
    """Issues a PerceptaWarning at the line that called into the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("percepta.", "contextlib")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, PerceptaWarning, stacklevel=level)

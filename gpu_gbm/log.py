"""Messages for the user, filtered by the `verbosity` of the call that they come from."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from gpu_gbm import dialect
from gpu_gbm.errors import InputTypeError

WARNINGS, INFO = 0, 1  # the lowest verbosity at which each is shown

_level = ContextVar("verbosity", default=INFO)  # so that fits in two threads keep their own
_before_output: ContextVar[Callable[[], object]] = ContextVar("before", default=lambda: None)
_diversion: ContextVar[Callable[[int, str], object] | None] = ContextVar("to", default=None)


def _print_warning(message: str) -> None:
    print(message, file=sys.stderr)


_outputs: dict[int, Callable[[str], object]] = {INFO: print, WARNINGS: _print_warning}


def register_logger(
    logger: Any, info_method_name: str = "info", warning_method_name: str = "warning"
) -> None:
    """Send all messages to a logger, in place of standard output and standard error.

    Parameters
    ----------
    logger : object
        A `logging.Logger`, or anything with the two methods.
    info_method_name : str
        The method that takes ordinary messages.
    warning_method_name : str
        The method that takes warnings.
    """
    names = {INFO: info_method_name, WARNINGS: warning_method_name}
    for name in names.values():
        if not callable(getattr(logger, name, None)):
            raise InputTypeError(f"The logger has no method {name!r}.")
    _outputs.update({level: getattr(logger, name) for level, name in names.items()})


def verbosity(level: int) -> AbstractContextManager[None]:
    """Filter the messages of the calls inside: below 0 none, 0 warnings, 1 or more all."""
    return _setting(_level, level)


def before_output(action: Callable[[], object]) -> AbstractContextManager[None]:
    """Run `action` before each message of the calls inside, to clear a progress bar."""
    return _setting(_before_output, action)


def diverted(receiver: Callable[[int, str], object]) -> AbstractContextManager[None]:
    """Hand the level and the text of each message of the calls inside to `receiver`."""
    return _setting(_diversion, receiver)


def is_terminal(stream: Any) -> bool:
    """A standard stream may be None, or a user's wrapper that can only write."""
    return hasattr(stream, "isatty") and bool(stream.isatty())


def report(message: str) -> None:
    """Output that the user asked for, through a callback: no verbosity hides it."""
    emit(INFO, message)


def info(message: str) -> None:
    if _level.get() >= INFO:
        emit(INFO, f"[gpu_gbm] {message}")


def warning(message: str) -> None:
    if _level.get() >= WARNINGS:
        emit(WARNINGS, f"[gpu_gbm] Warning: {message}")


def user_warning(message: str) -> None:
    """A warning that LightGBM gives through the module `warnings`, if it has no logger."""
    if dialect.current.raises_user_warnings and _outputs[WARNINGS] is _print_warning:
        warnings.warn(message, UserWarning, skip_file_prefixes=(str(Path(__file__).parent),))
    else:
        warning(message)


def emit(level: int, message: str) -> None:
    _before_output.get()()
    if receiver := _diversion.get():
        receiver(level, message)
    else:
        _outputs[level](message)


@contextmanager
def _setting[T](variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)

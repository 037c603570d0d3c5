"""Long loops report here. A command shows them as bars or lines; library use stays silent."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int, int], Iterable[Any]]

_SECONDS_BETWEEN_LINES = 60
_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[T], label: str, total: int, done: int = 0) -> Iterable[T]:
    display = _display.get()
    return items if display is None else display(items, label, total, done)


@contextlib.contextmanager
def shown_by(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def lines(items: Iterable[T], label: str, total: int, done: int) -> Iterator[T]:
    """The display for a log file: a line at the start, every minute, and at the end."""

    def show(count: int) -> float:
        spent = timedelta(seconds=round(time.monotonic() - started))
        print(f"{label}: {count}/{total} after {spent}", file=sys.stderr, flush=True)
        return time.monotonic() + _SECONDS_BETWEEN_LINES

    started = time.monotonic()
    due = show(done) if done < total else 0
    for count, item in enumerate(items, done + 1):
        yield item
        if count == total or time.monotonic() > due:
            due = show(count)


class _CurrentStderr:
    """A progress bar replaces `sys.stderr` while it is shown, to keep messages above it."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()


def log_to_stderr() -> None:
    """For a process of our own. Other libraries' messages stay as quiet as they were."""
    for package in ("praxis_contracts", "praxis_eval", "praxis_vla"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [logging.StreamHandler(_CurrentStderr())], False
        logger.setLevel(logging.INFO)

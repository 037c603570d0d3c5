"""Long loops report here. A command shows them as bars; library use stays silent."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int, int], Iterable[Any]]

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

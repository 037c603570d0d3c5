"""A time limit for a policy that runs in this process."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

from praxis_contracts import PolicyError


class _Expired(BaseException):
    """Not an Exception, so that a policy's own `except Exception` cannot swallow it."""


def _expire(*_: object) -> None:
    raise _Expired


@contextlib.contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Interrupt the block after `seconds`. Off the main thread it fails only once it returns."""
    started = time.monotonic()
    interrupts = threading.current_thread() is threading.main_thread()
    if interrupts:
        handler = signal.signal(signal.SIGALRM, _expire)
        other_timer, interval = signal.setitimer(signal.ITIMER_REAL, seconds)
    with contextlib.suppress(_Expired):
        try:
            yield
        finally:
            if interrupts:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, handler)
                if other_timer:
                    left = max(other_timer - (time.monotonic() - started), 1e-3)
                    signal.setitimer(signal.ITIMER_REAL, left, interval)
    if time.monotonic() - started >= seconds:
        raise PolicyError(f"it timed out after {seconds:g} s. If it is only slow, raise --timeout.")

"""A child process that must not outlive the one that started it."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from typing import Any


@contextlib.contextmanager
def tethered(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """In a session of its own, so that we alone hear Ctrl-C and can end all that it starts."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def end_with_parent() -> None:
    """The parent holds our standard input open, and the system closes it even after a kill."""

    def watch(pipe: int) -> None:
        os.read(pipe, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # A library that asks a question gets no wait.

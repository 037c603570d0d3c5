"""Running the commands and servers as users do."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from praxis_contracts import PolicyServer

SUPPORT = Path(__file__).parent
REPOSITORY = SUPPORT.parent.parent


def start(program, *arguments, env=(), **options):
    path = os.pathsep.join([str(SUPPORT), *filter(None, [os.environ.get("PYTHONPATH")])])
    return subprocess.Popen(
        [Path(sys.executable).parent / program, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **dict(env)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def command(program, *arguments, code=0, **options):
    """Standard output if it is to succeed, and standard error if it is to fail."""
    process = start(program, *arguments, **options)
    out, err = process.communicate(timeout=900)
    assert process.returncode == code, out + err
    assert "Traceback" not in err, err
    return err if code else out


@contextlib.contextmanager
def served(policy, bind="tcp://127.0.0.1:*", **options):
    server = PolicyServer(policy, bind, **options)
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()


@contextlib.contextmanager
def serving(program, *arguments, **options):
    """A server in its own process; yields its address."""
    with start(program, *arguments, "--bind", "tcp://127.0.0.1:*", **options) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Serving on "), process.stderr.read()
            yield line.split()[-1]
        finally:
            process.kill()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def assert_same_episodes(a, b):
    assert a.complete and b.complete
    assert [(r["id"], r["status"]) for r in a.scored()] == [
        (r["id"], r["status"]) for r in b.scored()
    ]
    for name in a.episodes:
        one, other = a.trace(name), b.trace(name)
        for stream in ("actions", "states"):
            np.testing.assert_array_equal(one[stream], other[stream])


def gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))

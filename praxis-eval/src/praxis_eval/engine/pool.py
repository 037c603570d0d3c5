"""Worker processes: starting them, hearing from them, and ending them."""

import contextlib
import itertools
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zmq

from praxis_contracts import PraxisError, wire
from praxis_contracts.transport import Endpoint
from praxis_eval.benchmark import Benchmark
from praxis_eval.checkouts import home
from praxis_eval.runtimes import find_runtime

_START_SECONDS = 300.0
# Python puts the working folder first, where a user's `random.py` would replace the real one.
_BOOT = """
import sys
sys.path[:] = filter(None, sys.path)
from praxis_eval.engine.worker import main
main()
"""


@dataclass(eq=False)
class Process:
    number: int
    popen: subprocess.Popen[bytes]
    log: Path
    peer: bytes | None = None
    """Its address on the socket, once it has said hello."""
    task: str | None = None
    phase: str = "start"
    allowed: float = _START_SECONDS
    deadline: float = math.inf


class Pool:
    def __init__(self, benchmark: Benchmark, tasks: Sequence[str], timeout: float) -> None:
        self._benchmark = benchmark
        self._runtime = find_runtime(benchmark)
        self._job = {"tasks": list(tasks), "timeout": timeout}
        self._timeout = timeout
        self._numbers = itertools.count()
        self.processes: dict[int, Process] = {}
        # A socket's path holds about 100 bytes.
        parent = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) < 60 else "/tmp"
        self._scratch = tempfile.TemporaryDirectory(prefix="praxis-", dir=parent)
        self._endpoint = Endpoint(f"ipc://{self._scratch.name}/engine", bind=True)

    def spawn(self) -> None:
        number = next(self._numbers)
        log = Path(self._scratch.name, f"{number}.log")
        job = {**self._job, "worker": number, "address": self._endpoint.address}
        with log.open("ab") as output:
            # In its own session, so that we alone hear Ctrl-C and can end all that it starts.
            popen = self._launch(job, stdout=output, stderr=output, start_new_session=True)
        self.processes[number] = Process(number, popen, log)
        self.processes[number].deadline = time.monotonic() + _START_SECONDS

    def download(self) -> None:
        """Run the driver's download where its simulator is installed, in the user's sight."""
        with self._launch({"download": True}) as process:
            if process.wait():
                raise PraxisError("the assets could not be downloaded; the cause is above.")

    def _launch(self, job: dict[str, Any], **options: Any) -> subprocess.Popen[bytes]:
        driver = self._benchmark.driver
        job = job | {
            "driver": f"{type(driver).__module__}:{type(driver).__qualname__}",
            "settings": driver.settings.model_dump(mode="json"),
            "argument": driver.argument,
        }
        environment = {
            **({"MUJOCO_GL": "egl"} if sys.platform == "linux" else {}),
            **os.environ,
            # Each worker has one core, and sums must not depend on a number of threads.
            **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
            "PYTHONHASHSEED": "0",
            "PRAXIS_HOME": str(home()),
            "TMPDIR": self._scratch.name,
            "PYTHONPATH": self._runtime.search_path(driver, Path(self._scratch.name)),
        }
        command = [str(self._runtime.python), "-c", _BOOT]
        popen = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, **options)
        assert popen.stdin is not None
        popen.stdin.write(json.dumps(job).encode() + b"\n")
        popen.stdin.flush()
        return popen

    def send(self, process: Process, message: wire.Message) -> None:
        process.allowed = self._timeout
        process.deadline = time.monotonic() + self._timeout + 1
        with contextlib.suppress(zmq.ZMQError):  # If it has died, `events` will say so.
            wire.send(self._endpoint.socket, [process.peer, *wire.encode(message)])

    def events(self, wait: bool = True) -> Iterator[tuple[Process, wire.Message]]:
        """All that has arrived. A process that died or overran yields `failed`, and is ended."""
        socket = self._endpoint.socket
        # Taken before reading, so that time we spend elsewhere never counts against a worker.
        now = time.monotonic()
        exited = [p for p in self.processes.values() if p.popen.poll() is not None]
        while socket.poll(50 if wait else 0):
            wait = False
            peer, *frames = wire.receive(socket)
            message = wire.decode(frames)
            if (process := self.processes.get(message.pop("worker"))) is None:
                continue
            process.peer = peer.bytes
            if message["op"] == "busy":
                process.phase, process.allowed = message["phase"], message["seconds"]
                process.deadline = time.monotonic() + message["seconds"] + message["grace"]
            elif message["op"] == "failed":
                yield self._fail(process, "raised an error", message["error"])
            else:
                if message["op"] != "frame":
                    process.deadline = math.inf
                yield process, message
        for process in list(self.processes.values()):
            if process in exited:
                code = process.popen.returncode
                how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited ({code})"
                output = process.log.read_bytes()[-600:].decode(errors="replace").strip()
                yield self._fail(process, how, f"its last output: {output or 'none'}")
            elif now > process.deadline:
                hint = "if it is only slow, raise --timeout."
                yield self._fail(process, f"timed out after {process.allowed:g} s", hint)

    def _fail(self, process: Process, how: str, detail: str) -> tuple[Process, wire.Message]:
        self._kill(process)
        error = f"the simulator {how} during {process.phase}: {detail}"
        explained = process.phase == "start" and how == "raised an error"
        return process, {"op": "failed", "error": detail if explained else error}

    def _kill(self, process: Process) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.popen.pid, signal.SIGKILL)
        process.popen.communicate()
        del self.processes[process.number]

    def close(self) -> None:
        for process in list(self.processes.values()):
            self._kill(process)
        self._endpoint.close()
        self._scratch.cleanup()

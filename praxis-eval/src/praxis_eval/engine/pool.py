"""Worker processes: starting them, hearing from them, and ending them."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import zmq

from praxis_contracts import wire
from praxis_eval.engine.hosts import Child, Host

_START_SECONDS = 300.0


@dataclass(eq=False)
class Process:
    number: int
    child: Child
    deadline: float
    peer: bytes | None = None
    """Its address on the socket, once it has said hello."""
    task: str | None = None
    phase: str = "start"
    allowed: float = _START_SECONDS


class Pool:
    def __init__(self, host: Host, tasks: Sequence[str], timeout: float) -> None:
        self._host, self._timeout = host, timeout
        self._numbers = itertools.count()
        self.processes: dict[int, Process] = {}
        self._endpoint = host.listen()
        address = self._endpoint.address
        self._job = {"tasks": list(tasks), "timeout": timeout, "address": address, "keys": None}

    def spawn(self) -> None:
        number = next(self._numbers)
        child = self._host.start({**self._job, "worker": number})
        self.processes[number] = Process(number, child, time.monotonic() + _START_SECONDS)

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
        endings = {process: process.child.ending() for process in self.processes.values()}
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
            if ending := endings.get(process):
                yield self._fail(process, *ending)
            elif process.child.queued():
                if any(other.peer for other in self.processes.values()):  # The run goes on.
                    process.deadline = now + _START_SECONDS
                elif now > process.deadline:
                    yield self._fail(process, "found no free core", "free some in the cluster.")
            elif now > process.deadline:
                hint = "if it is only slow, raise --timeout."
                yield self._fail(process, f"timed out after {process.allowed:g} s", hint)

    def _fail(self, process: Process, how: str, detail: str) -> tuple[Process, wire.Message]:
        self._kill(process)
        # A crash can swallow its last notice.
        when = "during" if how.startswith(("raised", "timed")) else "during or just after"
        error = f"the simulator {how} {when} {process.phase}: {detail}"
        explained = process.phase == "start" and how == "raised an error"
        fatal = process.phase == "start" and how != "was lost"
        return process, {"op": "failed", "error": detail if explained else error, "fatal": fatal}

    def _kill(self, process: Process) -> None:
        process.child.kill()
        del self.processes[process.number]

    def close(self) -> None:
        for process in list(self.processes.values()):
            self._kill(process)
        self._endpoint.close()
        self._host.close()

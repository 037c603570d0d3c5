"""Workers on the nodes of a Ray cluster. Their traffic is encrypted with keys made for this run."""

import logging
import os
import socket
import tempfile
import time
from pathlib import Path
from typing import Any

from praxis_contracts.errors import PraxisError, describe, require
from praxis_contracts.transport import Endpoint, make_keys
from praxis_eval.benchmark import Benchmark
from praxis_eval.engine.hosts import LocalHost

_SECONDS = 10.0
_POLL_SECONDS = 0.25
_WORKERS_KEYS = ("client.key_secret", "server.key")


def connect(on: str) -> Any:
    """Ray, joined to the cluster that `ray` or `ray:HOST:PORT` names."""
    require("ray", "praxis-eval", "ray")
    import ray

    address = on.partition(":")[2] or os.environ.get("RAY_ADDRESS", "auto")
    try:
        if not ray.is_initialized():
            if address != "auto":  # Ray itself would go on trying for many minutes.
                host, _, port = address.rpartition(":")
                socket.create_connection((host, int(port)), _SECONDS).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise PraxisError(
            f"no Ray cluster answers at {address!r} ({describe(error):.200}). Start one with `ray "
            "start --head`, and run this on one of its nodes with --on ray:HOST:PORT."
        ) from error
    return ray


class _Keeper:
    """An actor that holds one worker, which ends when the actor does."""

    def start(self, benchmark: tuple[Any, ...], job: dict[str, Any], keys: dict[str, str]) -> None:
        self._host = LocalHost(Benchmark(*benchmark))
        for name, content in keys.items():
            (self._host.scratch / name).write_text(content, encoding="utf-8")
        self._child = self._host.start(job | {"keys": str(self._host.scratch)})

    def ending(self) -> tuple[str, str] | None:
        time.sleep(_POLL_SECONDS)
        return self._child.ending()

    def stop(self) -> None:
        self._child.kill()
        self._host.close()


class _RayChild:
    def __init__(self, ray: Any, *arguments: Any) -> None:
        self._ray, self._queued, self._due = ray, True, 0.0
        gpus = ray.cluster_resources().get("GPU", 0) / ray.cluster_resources()["CPU"]
        # A share of a GPU makes one visible, for rendering.
        share = 1 / -(-1 // gpus) if gpus else 0
        self._actor = ray.remote(_Keeper).options(num_cpus=1, num_gpus=share).remote()
        self._asked = self._actor.start.remote(*arguments)

    def ending(self) -> tuple[str, str] | None:
        if time.monotonic() < self._due:
            return None
        self._due = time.monotonic() + _POLL_SECONDS
        if not self._ray.wait([self._asked], timeout=0)[0]:
            return None
        try:
            if ending := self._ray.get(self._asked):
                return ending
        except self._ray.exceptions.RayTaskError as error:
            return "raised an error", describe(error.cause)
        except self._ray.exceptions.RayError:
            return "was lost", "its node left the cluster."
        self._queued, self._asked = False, self._actor.ending.remote()
        return None

    def queued(self) -> bool:
        return self._queued

    def kill(self) -> None:
        if not self._queued:
            self._ray.wait([self._actor.stop.remote()], timeout=1)
        self._ray.kill(self._actor)


class RayHost:
    def __init__(self, benchmark: Benchmark, on: str) -> None:
        self._ray = connect(on)
        settings = benchmark.driver.settings.model_dump(mode="json")
        self._benchmark = benchmark.name, benchmark.protocol, settings
        self._scratch = tempfile.TemporaryDirectory(prefix="praxis-")
        self._keys = Path(self._scratch.name, "keys")
        make_keys(self._keys)

    def listen(self) -> Endpoint:
        return Endpoint(
            f"tcp://{self._ray.util.get_node_ip_address()}:*", bind=True, keys=self._keys
        )

    def start(self, job: dict[str, Any]) -> _RayChild:
        keys = {name: (self._keys / name).read_text(encoding="utf-8") for name in _WORKERS_KEYS}
        return _RayChild(self._ray, self._benchmark, job, keys)

    def close(self) -> None:
        self._scratch.cleanup()


def cores(on: str) -> int:
    return int(connect(on).cluster_resources().get("CPU", 0))

"""Where workers run. A host starts them, and says where they find the engine."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Protocol

from praxis_contracts import PraxisError
from praxis_contracts.lifeline import tethered
from praxis_contracts.transport import Endpoint
from praxis_eval.benchmark import Benchmark
from praxis_eval.checkouts import home
from praxis_eval.runtimes import find_runtime

# Python puts the working folder first, where a user's `random.py` would replace the real one.
_BOOT = """
import sys
sys.path[:] = filter(None, sys.path)
from praxis_eval.engine.worker import main
main()
"""


class Child(Protocol):
    def ending(self) -> tuple[str, str] | None:
        """How it ended and a detail, once it has."""

    def queued(self) -> bool:
        """It still waits for a place to run."""

    def kill(self) -> None: ...


class Host(Protocol):
    def listen(self) -> Endpoint: ...

    def start(self, job: dict[str, Any]) -> Child: ...

    def close(self) -> None: ...


class LocalChild:
    def __init__(self, command: list[str], environment: dict[str, str], job: bytes, log: Path):
        self._log, self._tether = log, contextlib.ExitStack()
        with log.open("ab") as output:
            started = tethered(command, env=environment, stdout=output, stderr=output, bufsize=0)
            self._popen = self._tether.enter_context(started)
        assert self._popen.stdin is not None
        self._popen.stdin.write(job)

    def ending(self) -> tuple[str, str] | None:
        if (code := self._popen.poll()) is None:
            return None
        how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited ({code})"
        output = self._log.read_bytes()[-600:].decode(errors="replace").strip()
        return how, f"its last output: {output or 'none'}"

    def queued(self) -> bool:
        return False

    def kill(self) -> None:
        self._tether.close()


class LocalHost:
    def __init__(self, benchmark: Benchmark) -> None:
        self._driver, self._runtime = benchmark.driver, find_runtime(benchmark)
        # A socket's path holds about 100 bytes.
        parent = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) < 60 else "/tmp"
        self._scratch = tempfile.TemporaryDirectory(prefix="praxis-", dir=parent)
        self.scratch = Path(self._scratch.name)

    def listen(self) -> Endpoint:
        return Endpoint(f"ipc://{self.scratch}/engine", bind=True)

    def start(self, job: dict[str, Any]) -> LocalChild:
        return LocalChild(*self._launch(job), self.scratch / f"{job['worker']}.log")

    def download(self) -> None:
        """Run the driver's download where its simulator is installed, in the user's sight."""
        command, environment, job = self._launch({"download": True})
        if subprocess.run(command, env=environment, input=job).returncode:
            raise PraxisError("the assets could not be downloaded; the cause is above.")

    def _launch(self, job: dict[str, Any]) -> tuple[list[str], dict[str, str], bytes]:
        """A worker's command, its environment and its input."""
        driver = self._driver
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
            "PRAXIS_MAIN_PATH": os.pathsep.join(sys.path),
            "TMPDIR": str(self.scratch),
            "PYTHONPATH": self._runtime.search_path(driver, self.scratch),
        }
        command = [str(self._runtime.python), "-c", _BOOT]
        return command, environment, json.dumps(job).encode() + b"\n"

    def close(self) -> None:
        self._scratch.cleanup()

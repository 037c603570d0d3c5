"""Where posted jobs run. Each engine yields a job's file when it ends, with where to see why."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field

from praxis_contracts.errors import PraxisError, describe, require
from praxis_contracts.lifeline import tethered
from praxis_eval.engine.ray_host import connect
from praxis_eval.engine.scheduler import default_workers
from praxis_vla.settings import Settings
from praxis_vla.study import jobs

Endings = Generator[tuple[Path, str]]

_LOSSES = 5
"""A job is started again so many times after a lost node or a time limit."""
_SLURM_POLL_SECONDS = 10.0


class Resources(Settings):
    on: Annotated[str, Field(pattern=r"^(local|slurm|ray(:.+)?)$")] = "local"
    devices: int = Field(1, ge=1, le=64)
    """For one training: GPUs of one machine, or processes where it has none."""
    shard: bool = False
    jobs: int | None = Field(None, ge=1, le=4096)
    """At once. By default as many as there are GPUs for, or as the cluster takes."""
    cores: int | None = Field(None, ge=1)
    """For a job on a cluster."""
    slurm: dict[str, str] = Field(default_factory=dict)
    """Options of sbatch."""

    def engine(self) -> Callable[[Sequence[Path]], Endings] | None:
        """None is this very process. Raises PraxisError if the cluster cannot be reached."""
        if self.slurm and self.on != "slurm":
            raise PraxisError("--slurm options need --on slurm.")
        if self.on == "slurm":
            require("submitit", "praxis-vla", "slurm")
            _squeue()
            return self._slurm
        if self.on != "local":
            self._ray_share(connect(self.on))
            return self._ray
        if 0 < (gpus := torch.cuda.device_count()) < self.devices:
            raise PraxisError(f"--devices is {self.devices}, and this machine has {gpus} GPUs.")
        return self._local if self._slots() > 1 else None

    def _slots(self) -> int:
        return self.jobs or max(torch.cuda.device_count() // self.devices, 1)

    def _local(self, files: Sequence[Path]) -> Endings:
        count = torch.cuda.device_count()
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
        shared = {"OMP_NUM_THREADS": str(max(default_workers() // self._slots(), 1)), **os.environ}
        shared["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        waiting = list(files)
        running: dict[int, tuple[Path, subprocess.Popen[bytes]]] = {}
        with ExitStack() as stack:
            while waiting or running:
                for slot in range(self._slots()):
                    if slot in running and running[slot][1].poll() is not None:
                        file, _ = running.pop(slot)
                        yield file, f"See {file.with_suffix('.log')}"
                    if slot not in running and waiting:
                        own = range(slot * self.devices, (slot + 1) * self.devices) if count else ()
                        seen = {"CUDA_VISIBLE_DEVICES": ",".join(gpus[i % count] for i in own)}
                        command = [sys.executable, "-P", "-m", jobs.__name__, str(waiting[0])]
                        with waiting[0].with_suffix(".log").open("wb") as log:
                            started = tethered(command, env=shared | seen, stdout=log, stderr=log)
                            running[slot] = waiting.pop(0), stack.enter_context(started)
                time.sleep(0.1)

    def _ray_share(self, ray: Any) -> dict[str, int]:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = self.devices * any("GPU" in node for node in nodes)
        able = [node for node in nodes if node.get("GPU", 0) >= gpus and node.get("CPU")]
        fair = [node["CPU"] * (gpus / node["GPU"] if gpus else 1) for node in able]
        cores = self.cores or max(int(min(fair, default=1)), 1)
        if not any(node["CPU"] >= cores for node in able):
            raise PraxisError(f"no node has {cores} cores and {gpus} GPUs. Ask for fewer.")
        return {"num_cpus": cores, "num_gpus": gpus}

    def _ray(self, files: Sequence[Path]) -> Endings:
        ray = connect(self.on)
        # A new process for each, so that none keeps another's GPU memory or code.
        task = ray.remote(max_calls=1, max_retries=_LOSSES, **self._ray_share(ray))(jobs.do_posted)
        waiting, running = list(files), dict[Any, Path]()
        try:
            while waiting or running:
                while waiting and len(running) < (self.jobs or len(files)):
                    file = waiting.pop(0)
                    running[task.remote(file)] = file
                (ended,), _ = ray.wait(list(running))
                try:
                    cause = ray.get(ended)
                except ray.exceptions.RayError as error:
                    cause = describe(getattr(error, "cause", error))
                yield running.pop(ended), f"Ray says: {cause}"
        finally:
            for each in running:
                ray.cancel(each, force=True)

    def _slurm(self, files: Sequence[Path]) -> Endings:
        import submitit

        class Requeued(submitit.helpers.Checkpointable):
            def __call__(self, file: Path) -> None:
                jobs.do_posted(file)

        executor = submitit.SlurmExecutor(files[0].parent / "slurm", max_num_timeout=_LOSSES)
        options = {name.replace("-", "_"): value for name, value in self.slurm.items()}
        if not (time_limit := options.pop("time", "240")).isdecimal():
            raise PraxisError(f"give Slurm's time in minutes, and not as {time_limit!r}.")
        if "gpu" in _slurm("sinfo", "-h", "-o", "%G") and not {"gres", "gpus"} & set(options):
            options.setdefault("gpus_per_node", str(self.devices))
        if self.cores:
            options["cpus_per_task"] = str(self.cores)
        executor.update_parameters(
            job_name="praxis",
            time=int(time_limit),
            array_parallelism=self.jobs or len(files),
            additional_parameters={"requeue": True, **options},
        )
        try:
            with executor.batch():
                running = {file: executor.submit(Requeued(), file) for file in files}
        except submitit.core.utils.FailedJobError as error:
            raise PraxisError(f"Slurm refused the jobs: {error}. Check --slurm.") from error
        try:
            started = time.monotonic()
            while running:
                time.sleep(min((time.monotonic() - started) / 20 + 1, _SLURM_POLL_SECONDS))
                try:
                    queue = _squeue()
                except PraxisError:  # A busy controller drops some calls, and the jobs go on.
                    continue
                for file in [file for file, job in running.items() if job.job_id not in queue]:
                    yield file, f"See {running.pop(file).paths.stderr}"
        finally:
            if running:
                subprocess.run(["scancel", *(job.job_id for job in running.values())])


def _squeue() -> list[str]:
    """Not submitit's own view, which needs Slurm's accounting."""
    return _slurm("squeue", "--me", "--array", "-h", "-o", "%i").split()


def _slurm(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        cause = getattr(error, "stderr", None) or describe(error)
        raise PraxisError(
            f"Slurm does not answer here ({str(cause).strip():.200}). Run this on a login node, "
            "or leave --on slurm out."
        ) from error

"""Gets a study's jobs done, here or elsewhere, and sees that all ran under the same conditions."""

import contextlib
import json
import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from praxis_contracts.progress import track
from praxis_eval.records import differences
from praxis_vla.study.clusters import Resources
from praxis_vla.study.jobs import Done, Job, answer
from praxis_vla.study.stages import Stages

logger = logging.getLogger(__name__)


class Foreman:
    def __init__(self, resources: Resources) -> None:
        self._engine = resources.engine()
        self._conditions: dict[str, Any] = {}
        self.stages: dict[str, dict[str, Any]] = {}

    def run(self, jobs: Sequence[Job], stages: Stages) -> Iterator[tuple[Job, Done]]:
        """In the order given. Here, a cell that fails is not tried with its later seeds."""
        for job, done in (self._elsewhere if self._engine else self._here)(jobs, stages):
            self._note(done)
            yield job, done

    def _here(self, jobs: Sequence[Job], stages: Stages) -> Iterator[tuple[Job, Done]]:
        failed = set()
        for job in jobs:
            if job.seed is None or job.name not in failed:
                yield job, (done := job.do(stages))
                failed |= {job.name} if done.error else set()

    def _elsewhere(self, jobs: Sequence[Job], stages: Stages) -> Iterator[tuple[Job, Done]]:
        # What cells share comes first, so that none holds a GPU while it waits for that.
        shared = {
            repr((e.data, e.cell.backbone.vision(), e.cell.blind, e.caches_features)): e
            for e in (job.experiment for job in jobs if job.seed is not None)
        }
        first = [Job("the shared stages", each, evaluate=False) for each in shared.values()]
        for done in self._post(first, stages, "Preparing data"):
            self._note(done)
        return zip(jobs, self._post(jobs, stages, "Running jobs"), strict=True)

    def _post(self, jobs: Sequence[Job], stages: Stages, label: str) -> list[Done]:
        assert self._engine is not None
        cache, round_ = (
            stages.cache.folder,
            f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex:.6}",
        )
        files = {cache.with_name("jobs") / round_ / f"{i}.json": job for i, job in enumerate(jobs)}
        for file, job in files.items():
            job.post(file, cache, stages.options)
        found = {}
        with contextlib.closing(self._engine(list(files))) as endings:
            for file, hint in track(endings, label, len(files)):
                found[file] = answer(file) or Done(f"its job ended without a result. {hint}")
                if found[file].error:
                    logger.error("%s failed: %s", files[file].label, found[file].error)
        return [found[file] for file in files]

    def _note(self, done: Done) -> None:
        for stage in done.stages:
            if self.stages.get(stage["name"], {"reused": True})["reused"]:
                self.stages[stage["name"]] = stage
        found = json.loads(json.dumps(done.conditions))
        expected = {name: self._conditions.setdefault(name, own) for name, own in found.items()}
        for what, (usual, own) in differences(expected, found).items():
            done.runs, done.trained, done.checkpoint = {}, None, None
            done.error = (
                f"it ran where {what} is {own}, and other jobs where it is {usual}. That would be "
                "a second difference between cells. Use nodes that are alike, and run again."
            )

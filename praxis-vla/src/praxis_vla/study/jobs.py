"""A study's work, in pieces that any process can do which sees the study's folder."""

import dataclasses
import logging
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from praxis_contracts.errors import PraxisError, describe, stop_if_disk_full
from praxis_contracts.lifeline import end_with_parent
from praxis_contracts.progress import lines, log_to_stderr, shown_by
from praxis_contracts.storage import read_json, write_json
from praxis_vla.study.baselines import Baseline
from praxis_vla.study.cache import Cache
from praxis_vla.study.experiment import Experiment, simulator_facts
from praxis_vla.study.stages import Stages

logger = logging.getLogger(__name__)

_VERSION = 1


@dataclass
class Done:
    """Folders are named within the cache."""

    error: str | None = None
    checkpoint: str | None = None
    trained: str | None = None
    quality: dict[str, float] = field(default_factory=dict)
    runs: dict[str, str] = field(default_factory=dict)
    stages: list[dict[str, Any]] = field(default_factory=list)
    conditions: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """A cell with one seed; or a baseline; or, with neither, the stages that cells share."""

    name: str
    experiment: Experiment
    seed: int | None = None
    baseline: Baseline | None = None
    evaluate: bool = True

    @property
    def label(self) -> str:
        return self.name + ("" if self.seed is None else f", seed {self.seed}")

    def do(self, stages: Stages) -> Done:
        done = Done()
        try:
            self._work(stages, done)
        except Exception as error:
            stop_if_disk_full(error)  # Each later cell would train, and then fail to save.
            done.error = describe(error)
            traceback = None if isinstance(error, PraxisError) else error
            logger.error("%s failed: %s", self.label, done.error, exc_info=traceback)
        done.stages = [stage.describe() for stage in stages.cache.stages.values()]
        done.conditions = dict(stages.conditions)
        return done

    def _work(self, stages: Stages, done: Done) -> None:
        experiment, entries = self.experiment, self.experiment.eval if self.evaluate else ()
        stages.pin(experiment)
        for entry in entries:  # A simulator that cannot start is refused before any training.
            simulator_facts(entry)
        if self.baseline is not None:
            done.runs = {str(e.name): stages.baseline(self.baseline, e).name for e in entries}
        elif self.seed is None:
            stages.images(experiment, experiment.data)
        else:
            checkpoint = stages.checkpoint(experiment, self.seed)
            done.quality = stages.quality(experiment, self.seed)
            done.checkpoint = checkpoint.name
            done.trained = stages.trained(experiment, self.seed).name
            for entry in entries:
                done.runs[str(entry.name)] = stages.evaluation(checkpoint, entry).name

    def post(self, path: Path, cache: Path, options: dict[str, Any]) -> None:
        """Leave it for `do_posted`. `options` are those of `Stages`."""
        baseline = self.baseline and self.baseline.dump()
        job = vars(self) | {"experiment": self.experiment.dump(), "baseline": baseline}
        write_json(path, _VERSION, {"job": job, "cache": str(cache), "options": options})


def _answer(path: Path) -> Path:
    return path.with_suffix(".done.json")


def do_posted(path: Path) -> None:
    """Doing it again is safe, and goes on from what an earlier attempt left."""
    if not path.exists():
        raise PraxisError(f"this node cannot see {path}. Put --out on a shared file system.")
    log_to_stderr()
    posted = read_json(path, _VERSION)
    job = posted["job"]
    job["experiment"] = Experiment.model_validate(job["experiment"])
    job["baseline"] = job["baseline"] and Baseline.model_validate(job["baseline"])
    with shown_by(lines):
        done = Job(**job).do(Stages(Cache(Path(posted["cache"])), **posted["options"]))
    write_json(_answer(path), _VERSION, dataclasses.asdict(done))


def answer(path: Path) -> Done | None:
    return Done(**read_json(_answer(path), _VERSION)) if _answer(path).exists() else None


if __name__ == "__main__":
    end_with_parent()
    do_posted(Path(sys.argv[1]))

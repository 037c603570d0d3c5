"""Before any training: does the data fit the benchmarks on which it will be judged?"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from praxis_contracts import Contract, PraxisError
from praxis_contracts.validation import mismatches
from praxis_eval.runtimes import unmet
from praxis_vla.data.config import BenchmarkConfig, DataConfig
from praxis_vla.data.corpus import Corpus
from praxis_vla.policy import requirements
from praxis_vla.study.experiment import EvalEntry, Experiment, benchmark_of, simulator_facts
from praxis_vla.study.plan import Plan

_LISTED = 20


def on_hub(data: DataConfig) -> list[str]:
    return [source.path for source in data.dataset if not Path(source.path).is_dir()]


def check_data(plan: Plan) -> tuple[list[str], list[str]]:
    """Refuse what can be refused with no download. Return notes, and the datasets not checked."""
    notes: list[str] = []
    unchecked: list[str] = []
    corpora: dict[str, Corpus] = {}
    experiments = [point.experiment for point in plan.points]
    for experiment in {
        repr((e.data, e.eval, e.cell.head, e.cell.latent_actions)): e for e in experiments
    }.values():
        data = experiment.data
        if data.collect is not None:
            driver = benchmark_of(data.collect).driver
            known = _instructions(data.collect)
            _check_additions(driver.contract(data.collect.tasks[0]), experiment)
            for entry in experiment.eval:
                notes += _check(driver.contract(data.collect.tasks[0]), entry)
                if all(known.values()):
                    notes += _unseen(set(known.values()), entry, _instructions(entry))
        elif on_hub(data):
            unchecked += on_hub(data)
        else:
            if repr(data) not in corpora:
                corpora[repr(data)] = Corpus(data, data.dataset)
            notes += check_corpus(corpora[repr(data)], experiment)
    return list(dict.fromkeys(notes)), list(dict.fromkeys(unchecked))


def check_corpus(corpus: Corpus, experiment: Experiment) -> list[str]:
    notes = []
    _check_additions(corpus.contract, experiment)
    trained = {corpus.instructions[task] for task in np.unique(corpus.tasks[corpus.training_rows])}
    for entry in experiment.eval:
        notes += _check(corpus.contract, entry) + _unseen(trained, entry, _instructions(entry))
        _check_actions(corpus, entry, clip=experiment.data.clip)
    return notes


def _check_additions(data: Contract, experiment: Experiment) -> None:
    cell, videos = experiment.cell, experiment.videos
    if not data.cameras and (cell.head or cell.latent_actions):
        raise PraxisError("heads and latent actions learn from pictures, and the data has none.")
    if cell.head is not None:
        cell.head.check_contract(data)
    if cell.latent_actions is not None and videos is experiment.data:
        cell.latent_actions.cameras(data)
    elif cell.latent_actions is not None and not on_hub(videos):
        cell.latent_actions.cameras(Corpus(videos, videos.dataset).contract)


def _check_actions(corpus: Corpus, entry: EvalEntry, *, clip: bool) -> None:
    """The values themselves can give away another convention."""
    spec, actions = benchmark_of(entry).driver.contract(entry.tasks[0]).action, corpus.actions
    for dim, (name, low, high) in enumerate(
        zip(spec.names, spec.minimum, spec.maximum, strict=True)
    ):
        column, takes = actions[:, dim], f"{entry.benchmark} takes {low:g} to {high:g}"
        slack = 0.1 * (high - low)  # Teleoperation overshoots a little, and another unit by far.
        beyond = (column < low - slack) | (column > high + slack)
        if beyond.any() and not clip:
            files, recording = corpus.episodes[corpus.episode_of[beyond.argmax()]]
            raise PraxisError(
                f"the dataset {files.source.path}, episode {recording.index}: action dimension "
                f"{dim} ({name}) is {column[beyond.argmax()]:g}, and {takes}. Its convention may "
                "differ. If it only overshoots, set `data.clip: true`."
            )
        undeclared = corpus.contract.action.convention != spec.convention
        if undeclared and low == -1 and np.array_equal(np.unique(column), [0, 1]):
            raise PraxisError(
                f"the data's action dimension {dim} ({name}) is always 0 or 1, and {takes}. That "
                "is another gripper convention: convert the data. If it is not, declare "
                f"`convention: {spec.convention}` for the dataset."
            )


def _check(data: Contract, entry: EvalEntry) -> list[str]:
    offered = benchmark_of(entry).driver.contract(entry.tasks[0])
    if problems := "; ".join(mismatches(requirements(data), offered)):
        raise PraxisError(
            f"a cell trained on this data would not fit {entry.benchmark}: {problems}. A dataset's "
            "`cameras: {its name: the benchmark's name}` renames cameras and leaves others out."
        )
    notes = []
    if data.action.convention != offered.action.convention:
        notes.append(
            f"The data declares no action convention, so it is taken to be {entry.benchmark}'s "
            f"({offered.action.convention}). Check that, and give the dataset that `convention`."
        )
    if sizes := [c for c, size in data.cameras.items() if size != offered.cameras[c]]:
        notes.append(
            f"The camera {sizes[0]} is {data.cameras[sizes[0]]} in the data and "
            f"{offered.cameras[sizes[0]]} in {entry.name}. Both are resized for the backbone."
        )
    return notes


def _instructions(config: BenchmarkConfig) -> dict[str, str | None]:
    driver = benchmark_of(config).driver
    if driver.own_instructions or not unmet(driver):
        return {task: driver.instruction(task) for task in config.tasks}
    try:
        return simulator_facts(config)["instructions"]
    except PraxisError:  # `run` refuses a simulator that is not set up; `check` works without.
        return dict.fromkeys(config.tasks)


def _unseen(trained: set, entry: EvalEntry, instructions: Mapping[str, str | None]) -> list[str]:
    new = [
        f"{text!r} ({task})" for task, text in instructions.items() if text and text not in trained
    ]
    if not new:
        return []
    more = f", and {len(new) - _LISTED} more" * (len(new) > _LISTED)
    return [
        f"The data never had these instructions of {entry.name}: {', '.join(new[:_LISTED])}{more}."
    ]

"""Run a study into a folder. The same call resumes, and an edited study reuses what it can."""

import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from praxis_contracts.errors import PraxisError, describe
from praxis_contracts.storage import read_json, write_json
from praxis_eval.records import exclusive
from praxis_vla.study.cache import Cache
from praxis_vla.study.experiment import Experiment, simulator_facts
from praxis_vla.study.explain import explain
from praxis_vla.study.feature_report import interpret
from praxis_vla.study.fit import check_corpus, check_data, on_hub
from praxis_vla.study.plan import Plan, read_plan
from praxis_vla.study.report import write_study_report
from praxis_vla.study.results import CellRecords, summarize
from praxis_vla.study.stages import Stages

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def run_study(
    study: Path | str, out: Path | str, *, smoke: bool = False, evaluate: bool = True
) -> dict[str, Any]:
    """Returns what `results.json` holds. One cell's failure is recorded there and stops no other.

    Without `evaluate` it only trains, and writes neither results nor a report.
    """
    plan, out = read_plan(study), Path(out)
    notes, _ = check_data(plan)
    if smoke:
        plan = replace(plan, seeds=plan.seeds[:1])
    experiments = {p.name: p.experiment.smoke() if smoke else p.experiment for p in plan.points}
    with exclusive(out):
        _claim(out, plan, smoke)
        stages = Stages(Cache(out / "cache"), smoke=smoke)
        for experiment in experiments.values():  # Whatever can be refused, before any training.
            stages.pin(experiment)
            for entry in experiment.eval if evaluate else ():
                simulator_facts(entry)
        for point in plan.points:
            experiment = experiments[point.name]
            if on_hub(experiment.data):
                notes += check_corpus(stages.corpus(experiment.data), experiment)
            if not experiment.caches_features:
                notes.append(f"The feature cache is {point.facts['feature cache']}.")
        notes = list(dict.fromkeys(notes))
        for note in notes:
            logger.info("Note: %s", note)

        records = {name: CellRecords() for name in experiments}
        for seed in plan.seeds:  # Seed by seed, so that an early stop leaves cells to compare.
            for name, experiment in experiments.items():
                if records[name].error is None:
                    view = out / "cells" / name / f"seed-{seed}"
                    _run_cell(stages, experiment, seed, view, records[name], evaluate)
        evals = [str(entry.name) for entry in plan.points[0].experiment.eval]
        results = {"smoke": smoke, **summarize(explain(plan), records, evals), "notes": notes}
        if evaluate:
            results["stages"] = [
                {"kind": s.kind, "name": s.folder.name, "seconds": s.seconds, "reused": s.reused}
                for s in stages.cache.stages.values()
            ]
            write_json(out / "results.json", FORMAT_VERSION, results)
            runs = {
                name: own.runs[evals[0]][0] for name, own in records.items() if own.runs[evals[0]]
            }
            features = None
            try:
                if plan.interpret is not None and runs:
                    features = interpret(runs, plan.interpret, out / "interpret")
            finally:  # A bad file of labels must not cost the report.
                write_study_report(results, runs, features, stages.cache, out)
    return results


def _run_cell(
    stages: Stages,
    experiment: Experiment,
    seed: int,
    view: Path,
    records: CellRecords,
    evaluate: bool,
) -> None:
    try:
        checkpoint = stages.checkpoint(experiment, seed)
        records.trainings.append(
            (stages.trained(experiment, seed), stages.quality(experiment, seed))
        )
        for stale in view.glob("*"):  # Links to an earlier version of the cell.
            if stale.is_symlink():
                stale.unlink()
        _link(view / "checkpoint", checkpoint)
        for entry in experiment.eval if evaluate else ():
            run = stages.evaluation(checkpoint, entry)
            records.runs[str(entry.name)].append(run)
            _link(view / str(entry.name), run.folder)
    except Exception as error:
        records.error = f"seed {seed}: {describe(error)}"
        traceback = None if isinstance(error, PraxisError) else error
        logger.error("%s failed at %s", view.parent.name, records.error, exc_info=traceback)


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    if link.exists():  # A copy of the study has turned its links into folders.
        shutil.rmtree(link)
    link.symlink_to(os.path.relpath(target, link.parent))


def _claim(out: Path, plan: Plan, smoke: bool) -> None:
    if (marker := out / "study.json").exists():
        held = read_json(marker, FORMAT_VERSION)
        if held["name"] != plan.name or (smoke and not held["smoke"]):
            what = f"the study {held['name']!r}" if held["name"] != plan.name else "real results"
            raise PraxisError(f"{out} holds {what}, which this would replace. Use another --out.")
    elif taken := [
        name for name in ("results.json", "report.html", "cells") if (out / name).exists()
    ]:
        raise PraxisError(f"{out} holds a {taken[0]} of something else. Use another --out.")
    write_json(marker, FORMAT_VERSION, {"name": plan.name, "smoke": smoke})

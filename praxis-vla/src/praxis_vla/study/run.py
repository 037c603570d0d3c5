"""Run a study into a folder. The same call resumes, and an edited study reuses what it can."""

import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from praxis_contracts.errors import PraxisError
from praxis_contracts.storage import read_json, write_json
from praxis_eval.records import Run, exclusive
from praxis_vla.settings import parse
from praxis_vla.study.cache import Cache
from praxis_vla.study.clusters import Resources
from praxis_vla.study.data_checks import check_corpus, check_data, on_hub
from praxis_vla.study.experiment import simulator_facts
from praxis_vla.study.explain import describe_resolution, explain, resolution
from praxis_vla.study.feature_report import interpret
from praxis_vla.study.foreman import Foreman
from praxis_vla.study.jobs import Done, Job
from praxis_vla.study.plan import Plan, read_plan
from praxis_vla.study.report import write_study_report
from praxis_vla.study.results import CellRecords, against_baselines, idle_settings, summarize
from praxis_vla.study.stages import Stages

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def run_study(
    study: Path | str, out: Path | str, *, smoke: bool = False, evaluate: bool = True, **where: Any
) -> dict[str, Any]:
    """Returns what `results.json` holds. One cell's failure is recorded there and stops no other.

    Without `evaluate` it only trains, and writes neither results nor a report. `where` takes
    `on`, `devices`, `shard`, `jobs`, `cores` and `slurm`, as the command does.
    """
    plan, out, resources = read_plan(study), Path(out).absolute(), parse(Resources, where)
    notes, _ = check_data(plan)
    if smoke:
        plan = replace(plan, seeds=plan.seeds[:1])
    experiments = {p.name: p.experiment.smoke() if smoke else p.experiment for p in plan.points}
    first, foreman = next(iter(experiments.values())), Foreman(resources)
    # Seed by seed, so that an early stop leaves cells to compare.
    jobs = [Job(n, e, seed, None, evaluate) for seed in plan.seeds for n, e in experiments.items()]
    jobs += [Job(name, first, None, each) for name, each in plan.baselines.items() if evaluate]
    with exclusive(out):
        _claim(out, plan, smoke)
        cache = Cache(out / "cache")
        stages = Stages(cache, smoke=smoke, devices=resources.devices, shard=resources.shard)
        for job in jobs:  # Whatever can be refused, before any training.
            _check(job, stages, resources)
        for point in plan.points:
            experiment = experiments[point.name]
            if on_hub(experiment.data):
                notes += check_corpus(stages.corpus(experiment.data), experiment)
            if not experiment.caches_features:
                notes.append(f"The feature cache is {point.facts['feature cache']}.")
        notes = _announce(notes)
        for family in resolution(plan) if evaluate and not smoke else ():
            logger.info("Resolution of %s", describe_resolution(family))

        records = {name: CellRecords() for name in experiments}
        baselines = {job.name: CellRecords() for job in jobs if job.baseline}
        for job, done in foreman.run(jobs, stages):
            _record(job, done, (baselines if job.baseline else records)[job.name], out)
        evals = [str(entry.name) for entry in first.eval]
        results = {"smoke": smoke, **summarize(explain(plan), records, evals)}
        results["notes"] = notes + _announce(idle_settings(results, records))
        if evaluate:
            results |= against_baselines(results, records, baselines)
            results["stages"] = list(foreman.stages.values())
            write_json(out / "results.json", FORMAT_VERSION, results)
            firsts = {name: own.runs[evals[0]] for name, own in records.items()}
            _report(results, {n: runs[0] for n, runs in firsts.items() if runs}, plan, cache, out)
    return results


def _announce(notes: list[str]) -> list[str]:
    for note in (notes := list(dict.fromkeys(notes))):
        logger.info("Note: %s", note)
    return notes


def _report(
    results: dict[str, Any], runs: dict[str, Run], plan: Plan, cache: Cache, out: Path
) -> None:
    features = None
    try:
        if plan.interpret is not None and runs:
            features = interpret(runs, plan.interpret, out / "interpret")
    except PraxisError:  # A bad file of labels must not cost the report.
        write_study_report(results, runs, None, cache, out)
        raise
    write_study_report(results, runs, features, cache, out)


def _check(job: Job, stages: Stages, resources: Resources) -> None:
    stages.pin(job.experiment)
    job.experiment.train.check_processes(resources.devices)
    for entry in job.experiment.eval if job.evaluate else ():
        if resources.on == "local":  # A login node need not be able to render.
            simulator_facts(entry)
        if job.baseline is not None:
            job.baseline.check(job.name, entry)


def _record(job: Job, done: Done, records: CellRecords, out: Path) -> None:
    if records.error is not None:
        return
    view, cache = out / "cells" / job.name / f"seed-{job.seed}", out / "cache"
    if job.baseline is not None:
        view = out / "baselines" / job.name
    for stale in view.glob("*") if done.checkpoint or done.runs else ():
        if stale.is_symlink():  # It leads to an earlier version of the cell.
            stale.unlink()
    if done.checkpoint and done.trained:
        records.trainings.append((cache / done.trained, done.quality))
        _link(view / "checkpoint", cache / done.checkpoint)
    for entry, folder in done.runs.items():
        records.runs[entry].append(Run(cache / folder))
        _link(view / entry, cache / folder)
    records.error = done.error and f"seed {job.seed}: " * (job.baseline is None) + done.error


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

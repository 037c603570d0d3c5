"""A study's figures, from the records of its runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from praxis_contracts.storage import read_json
from praxis_eval import stats
from praxis_eval.comparison import judge, outcomes
from praxis_eval.diagnostics.behavior import behaviors, paired
from praxis_eval.records import Run
from praxis_vla.checkpoint import FORMAT_VERSION, read_about
from praxis_vla.train.resume import LOG

_COUNTED = ("clipped", "tokens", "masked_tokens")


@dataclass
class CellRecords:
    """What exists of one cell: for each seed, in order, until the first failure."""

    trainings: list[tuple[Path, dict[str, float]]] = field(default_factory=list)
    """Each with the quality of the stages before it."""
    runs: dict[str, list[Run]] = field(default_factory=lambda: defaultdict(list))
    error: str | None = None


def summarize(
    explained: dict[str, Any], records: dict[str, CellRecords], evals: Sequence[str]
) -> dict[str, Any]:
    """`explained`, with figures. A cell's own fields are those of the first evaluation."""
    seeds = explained["seeds"]
    whole = {
        (name, entry): runs
        for name, own in records.items()
        for entry in evals
        if len(runs := own.runs[entry]) == len(seeds)
    }
    behavior = {
        (name, entry): found
        for entry in evals
        if (groups := {name: runs for (name, own), runs in whole.items() if own == entry})
        for name, found in behaviors(groups).items()
    }
    cells = []
    for cell in explained["cells"]:
        own = records[cell["name"]]
        scores = {entry: _score(whole.get((cell["name"], entry))) for entry in evals}
        for entry, score in scores.items():
            found = behavior.get((cell["name"], entry))
            score["behavior"] = found and found.summary()
        logs = [read_json(f / LOG, FORMAT_VERSION) | {"quality": q} for f, q in own.trainings]
        training = [{"seed": seed, **log} for seed, log in zip(seeds, logs, strict=False)]
        cells.append(
            {**cell, **scores[evals[0]], "error": own.error, "evals": scores, "training": training}
        )

    families = defaultdict(list)
    for entry in evals:
        for pair in explained["comparisons"]:
            families[entry, pair["sweep"]].append({**pair, "eval": entry})
    comparisons, not_compared = [], []
    for (entry, _), family in families.items():
        ready = [p for p in family if (p["a"], entry) in whole and (p["b"], entry) in whole]
        not_compared += [pair for pair in family if pair not in ready]
        solved = [outcomes(whole[p["a"], entry] + whole[p["b"], entry]) for p in ready]
        verdicts = judge([both.reshape(2, len(seeds), -1) for both in solved], len(family))
        for pair, verdict in zip(ready, verdicts, strict=True):
            metrics = paired(behavior[pair["a"], entry], behavior[pair["b"], entry])
            comparisons.append(pair | verdict | {"metrics": metrics})
    return explained | {
        "complete": len(whole) == len(records) * len(evals),
        "evals": list(evals),
        "cells": cells,
        "comparisons": comparisons,
        "not_compared": not_compared,
    }


def idle_settings(results: dict[str, Any], records: dict[str, CellRecords]) -> list[str]:
    """Notes on pairs that were trained apart and came out equal, which no real change does."""
    notes = []
    for pair in results["comparisons"]:
        a, b = (records[pair[side]].trainings[0][0] for side in "ab")
        if a != b and read_about(a)["weights"] == read_about(b)["weights"]:
            notes.append(
                f"{pair['a']} and {pair['b']} trained to the very same weights, so "
                f"{pair['changed'][0]} had no effect on training."
            )
    return notes


def against_baselines(
    results: dict[str, Any], cells: dict[str, CellRecords], baselines: dict[str, CellRecords]
) -> dict[str, Any]:
    """Each cell minus each baseline. A baseline has one run, which stands for every seed."""
    seeds, comparisons = len(results["seeds"]), []
    for entry in results["evals"]:
        pairs = {
            (a, b): outcomes(other.runs[entry] * seeds + own.runs[entry]).reshape(2, seeds, -1)
            for a, other in baselines.items()
            for b, own in cells.items()
            if other.runs[entry] and len(own.runs[entry]) == seeds
        }
        verdicts = judge(list(pairs.values()), len(baselines) * len(cells))
        comparisons += [
            {"a": a, "b": b, "eval": entry, "changed": ["the whole policy"], **verdict}
            for (a, b), verdict in zip(pairs, verdicts, strict=True)
        ]
    listed = [
        {
            "name": name,
            "error": own.error,
            "evals": {entry: _score(own.runs[entry] or None) for entry in results["evals"]},
        }
        for name, own in baselines.items()
    ]
    complete = results["complete"] and not any(own.error for own in baselines.values())
    return {"complete": complete, "baselines": listed, "baseline_comparisons": comparisons}


def _score(runs: Sequence[Run] | None) -> dict[str, Any]:
    if runs is None:
        return {"success_rate": None, "ci95": None, "episodes": 0, "successes": 0, "per_task": {}}
    solved, scored = outcomes(runs), runs[0].scored()
    tasks = np.array([record["task"] for record in scored])
    totals: dict[str, int] = defaultdict(int)
    streams = ["chunks", *(f"extras.{name}" for name in _COUNTED)]
    for trace in (run.trace(record["id"], streams) for run in runs for record in run.scored()):
        totals["values"] += np.size(trace.get("chunks", ()))
        for name in _COUNTED:
            totals[name] += int(np.sum(trace.get(f"extras.{name}", 0)))
    return {
        **_rate(solved),
        "per_seed": solved.mean(axis=1).tolist(),
        "per_task": {task: _rate(solved[:, tasks == task]) for task in runs[0].tasks},
        "clipped_share": totals["clipped"] / max(totals["values"], 1),
        "masked_share": totals["masked_tokens"] / totals["tokens"] if totals["tokens"] else None,
        "protocol": runs[0].info["protocol"],
        "execute": max(record["execute"] or 1 for record in scored),
        "policies": [run.info["policy"] for run in runs],
    }


def _rate(solved: np.ndarray) -> dict[str, Any]:
    return {
        "success_rate": float(solved.mean()),
        "ci95": list(stats.rate_interval(solved)),
        "episodes": solved.size,
        "successes": int(solved.sum()),
    }

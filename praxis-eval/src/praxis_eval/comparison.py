"""Compare two runs episode by episode, or say why that would mislead."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from praxis_contracts.errors import PraxisError, choose
from praxis_eval import stats
from praxis_eval.diagnostics.behavior import behaviors, paired
from praxis_eval.records import Run, differences
from praxis_eval.sameness import EPISODES_CHECKED, departure

_FREE = ("policy", "execute", "batch_size", "renderer")
"""These are only listed when they differ. Any other difference must be the declared axis."""


def compare(
    a: Run | Path | str, b: Run | Path | str, axes: Sequence[str] = (), *, metrics: bool = True
) -> dict[str, Any]:
    """B minus A. `axes` names the differences of protocol or simulator that are intended."""
    first, second = (run if isinstance(run, Run) else Run(run) for run in (a, b))
    solved = outcomes([first, second])
    conditions = _conditions(first), _conditions(second)
    changes = differences(*conditions)
    declared = [choose("axis", axis.replace("-", "_"), _names(*conditions)) for axis in axes]
    if "protocol" in declared:  # With it come the settings that neither run overrides.
        overridden = {name for run in (first, second) for name in run.info["protocol"]["overrides"]}
        implied = {"max_steps", "control_rate", *first.info["protocol"]["settings"]}
        declared += implied - overridden
    if undeclared := [name for name in changes if name not in (*_FREE, *declared)]:
        listed = "; ".join(f"{n} ({changes[n][0]!r} and {changes[n][1]!r})" for n in undeclared)
        raise PraxisError(
            f"these runs differ in {listed}, which can move a score by itself. Run both alike, or "
            f"declare the difference as your question with --axis {undeclared[0]}."
        )
    if not changes and not _act_alike(first, second):
        # An identity that was not declared, or not updated, does not cover weights.
        name = first.info["policy"]
        changes["policy"] = name, f"{name}, acting differently (other weights, noise or rounding)"
    metrics &= first.info["contract"]["action"] == second.info["contract"]["action"]
    return {
        **judge([solved])[0],
        "metrics": paired(*behaviors({"a": [first], "b": [second]}).values()) if metrics else {},
        "changed": list(changes),
        "changes": {name: list(pair) for name, pair in changes.items()},
    }


def judge(pairs: Sequence[np.ndarray], planned: int = 0) -> list[dict[str, Any]]:
    """Verdicts on one family of comparisons, each a pair of outcomes, with Holm's correction.

    Comparisons that were `planned` and could not be made still count in the correction.
    """
    size = max(planned, len(pairs))
    results = [stats.paired_difference(*pair) for pair in pairs]
    adjusted = stats.holm([result.p_value for result in results] + [1.0] * (size - len(pairs)))
    judged = []
    for pair, result, p_holm in zip(pairs, results, adjusted, strict=False):
        verdict = stats.verdict(result.difference, p_holm)
        unresolved = verdict == "not resolved"
        needed = stats.needed(pair[0], pair[1], stats.ALPHA / size) if unresolved else {}
        judged.append({**asdict(result), "p_holm": p_holm, "verdict": verdict, "needed": needed})
    return judged


def outcomes(runs: Sequence[Run]) -> np.ndarray:
    """Successes as runs × episodes, where all runs are complete and hold the same episodes."""
    tables = []
    for run in runs:
        if not run.complete:
            raise PraxisError(
                f"{run.folder} is incomplete, and leaving out its errors and missing episodes "
                "would bias the result. Run its command again to finish it."
            )
        tables.append({(r["task"], r["index"], r["seed"]): r["status"] for r in run.scored()})
        if run.info["benchmark"] != runs[0].info["benchmark"] or set(tables[-1]) != set(tables[0]):
            one, other = (
                {key: r.info[key] for key in ("benchmark", "episodes", "seed")}
                | {"tasks": sorted(r.tasks)}
                for r in (runs[0], run)
            )
            changes = differences(one, other).items()
            listed = "; ".join(f"{name} ({x!r} and {y!r})" for name, (x, y) in changes)
            raise PraxisError(
                f"{runs[0].folder} and {run.folder} hold different episodes, so they cannot be "
                f"paired. They differ in {listed or 'their start states'}. Run both alike."
            )
    return np.array([[table[key] == "success" for key in tables[0]] for table in tables])


def _act_alike(a: Run, b: Run) -> bool:
    """On a few episodes, those with different outcomes first."""
    status = {name: record["status"] for name, record in b.episodes.items()}
    records = sorted(a.scored(), key=lambda record: record["status"] == status[record["id"]])
    return all(
        departure(*(run.trace(record["id"], ["actions"])["actions"] for run in (a, b))) is None
        for record in records[:EPISODES_CHECKED]
    )


def _conditions(run: Run) -> dict[str, Any]:
    info, protocol = run.info, run.info["protocol"]
    limits = sorted({about["max_steps"] for about in run.tasks.values()})
    return {
        "policy": info["policy"],
        "execute": max(record.get("execute") or 1 for record in run.scored()),
        "batch_size": info["batch_size"],
        "renderer": info["renderer"],
        "protocol": f"{protocol['name']} v{protocol['version']}",
        **protocol["settings"],
        "max_steps": limits[0] if len(limits) == 1 else limits,
        "clip": protocol["overrides"].get("clip", False),
        "control_rate": info["contract"]["rate_hz"],
        "convention": info["contract"]["action"]["convention"],
        "versions": info["versions"],
    }


def _names(*conditions: dict[str, Any]) -> list[str]:
    versions = [f"versions.{name}" for each in conditions for name in each["versions"]]
    return list(dict.fromkeys([name for each in conditions for name in each] + versions))

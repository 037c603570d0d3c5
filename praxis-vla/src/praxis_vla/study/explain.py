"""What a study changes, what that forces, and what it holds fixed."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from praxis_eval import stats
from praxis_eval.records import differences
from praxis_vla.study.experiment import benchmark_of, flatten
from praxis_vla.study.plan import Comparison, Plan, Point


def explain(plan: Plan) -> dict[str, Any]:
    flat = {point: flatten(point.experiment) for point in plan.points}
    comparisons = [_explain_pair(comparison, flat) for comparison in plan.comparisons]
    changed = {path: list(dict.fromkeys(values)) for path, values in plan.varied.items()}
    for comparison in plan.comparisons:
        if comparison.values[0] not in changed[comparison.path]:
            changed[comparison.path].insert(0, comparison.values[0])
    fixed = _agreed(flat.values())
    return {
        "name": plan.name,
        "question": plan.question or _question(changed),
        "seeds": list(plan.seeds),
        "changed": changed,
        "forced": [
            {"a": pair["a"], "b": pair["b"], "what": what, "from": before, "to": after}
            for pair in comparisons
            for what, (before, after) in pair["forced"].items()
        ],
        "fixed": {path: value for path, value in fixed.items() if path not in changed},
        "cells": [_explain_point(point, flat[point], fixed) for point in plan.points],
        "comparisons": comparisons,
        "skipped": plan.skipped,
    }


def resolution(plan: Plan) -> list[dict[str, Any]]:
    """For each family of comparisons, the difference that the study is large enough to find."""
    sizes = Counter(comparison.sweep for comparison in plan.comparisons)
    seeds, found = len(plan.seeds), []
    for entry in plan.points[0].experiment.eval:
        episodes = len(entry.tasks) * (entry.episodes or benchmark_of(entry).driver.episodes)
        found += [
            {
                "eval": entry.name,
                "sweep": sweep,
                "comparisons": size,
                "seeds": seeds,
                "episodes": episodes,
                "difference": stats.resolvable(seeds, episodes, stats.ALPHA / size),
                # One seed asks about checkpoints, and several about the method.
                "with_two_more_seeds": stats.resolvable(seeds + 2, episodes, stats.ALPHA / size)
                if seeds > 1
                else None,
            }
            for sweep, size in sizes.items()
        ]
    return found


def describe_resolution(family: dict[str, Any]) -> str:
    seeds, difference, more = (family[k] for k in ("seeds", "difference", "with_two_more_seeds"))
    line = f"{family['sweep']}, on {family['eval']}: {seeds} × {family['episodes']:,} episodes "
    if difference is None:
        line += "are too few to resolve any difference reliably"
    else:
        line += f"reliably resolve about {math.ceil(100 * difference)} points or more"
    return line + (f"; {seeds + 2} seeds would resolve {math.ceil(100 * more)}." if more else ".")


def _agreed(settings: Iterable[dict[str, Any]]) -> dict[str, Any]:
    first, *others = settings
    return {k: v for k, v in first.items() if all(k in o and o[k] == v for o in others)}


def _explain_point(point: Point, flat: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": point.name,
        **{axis: flat[f"cell.{axis}"] for axis in ("objective", "codec", "backbone")},
        "settings": {path: value for path, value in flat.items() if path not in fixed},
        "facts": point.facts,
    }


def _explain_pair(comparison: Comparison, flat: dict[Point, dict[str, Any]]) -> dict[str, Any]:
    a, b = comparison.a, comparison.b
    # Settings that only one of two members has are part of what that member is.
    moved = {
        path: pair
        for path, pair in differences(flat[a], flat[b]).items()
        if path in flat[a] and path in flat[b] and re.sub(r"\[\d+]", "", path) != comparison.path
    }
    forced = moved | differences(a.facts, b.facts)
    return {
        "sweep": comparison.sweep,
        "a": a.name,
        "b": b.name,
        "changed": [comparison.path],
        "values": list(comparison.values),
        "forced": {what: list(pair) for what, pair in forced.items()},
    }


def _question(changed: dict[str, list[str]]) -> str:
    if not changed:
        return "How often does this cell succeed?"
    axes = " or ".join(f"{path} ({', '.join(values)})" for path, values in changed.items())
    return f"With all else equal, does {axes} change the success rate?"

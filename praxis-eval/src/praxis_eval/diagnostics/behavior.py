"""The behavior metrics of whole runs: their means, and their paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from praxis_contracts import PraxisError
from praxis_eval import stats
from praxis_eval.diagnostics.metrics import NAMES, STREAMS, Trace, of_actions, of_scene
from praxis_eval.diagnostics.stages import STAGES
from praxis_eval.diagnostics.thresholds import Thresholds
from praxis_eval.drivers import DRIVERS
from praxis_eval.records import Record, Run


@dataclass
class Behavior:
    """Of one policy, or of one cell over its seeds."""

    records: list[Record]
    values: np.ndarray
    """Episodes × NAMES, with NaN where an episode cannot give a metric."""
    seeds: int
    about: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        groups: dict[str, dict[str, list[int]]] = {"per_task": {}, "per_outcome": {}}
        for row, record in enumerate(self.records):
            groups["per_task"].setdefault(record["task"], []).append(row)
            groups["per_outcome"].setdefault(record["status"], []).append(row)

        def each(reduce: Any) -> dict[str, Any]:
            def named(values: np.ndarray) -> dict[str, Any]:
                return {n: reduce(v[~np.isnan(v)]) for n, v in zip(NAMES, values.T, strict=True)}

            parts = {k: {n: named(self.values[r]) for n, r in g.items()} for k, g in groups.items()}
            return {"overall": named(self.values), **parts}

        means = each(lambda known: float(known.mean()) if len(known) else None)
        return means | {"episodes_used": each(len), "failures_reach": self._stops(), **self.about}

    def _stops(self) -> dict[str, int]:
        """The failures, by the furthest stage that each reached."""
        done = self.values[:, [NAMES.index(f"{stage}_pct") for stage in STAGES]]
        failed = np.array([record["status"] == "failure" for record in self.records], bool)
        done = done[failed & ~np.isnan(done).all(1)]
        furthest = ((done > 0) * np.arange(1, len(STAGES) + 1)).max(1, initial=0)
        return dict(
            zip(("nothing", *STAGES), np.bincount(furthest, minlength=5).tolist(), strict=True)
        )


def thresholds_of(run: Run) -> Thresholds:
    name = run.info["benchmark"].partition(":")[0]
    return DRIVERS.load(name).thresholds if name in DRIVERS.names() else Thresholds()


def behaviors(groups: Mapping[str, Sequence[Run]]) -> dict[str, Behavior]:
    """All share one σ: each action dimension's deviation over all their steps, or 1 if none."""
    runs = [run for group in groups.values() for run in group]
    if len({(r.info["benchmark"], r.info["contract"]["action"]["shape"][0]) for r in runs}) > 1:
        raise PraxisError("behavior is not comparable across benchmarks. Report them apart.")
    lines = thresholds_of(runs[0])
    read = {name: _read(group, lines) for name, group in groups.items()}
    played = [motion["actions"] for own in read.values() for _, _, motion in own]
    sigma, found = _sigma(played, runs[0].info["contract"]["action"]["shape"][0]), {}
    for name, episodes in read.items():
        values = np.full((len(episodes), len(NAMES)), np.nan)
        for row, (record, own, motion) in zip(values, episodes, strict=True):
            own |= of_actions(motion, record["status"] == "success", sigma, lines)
            row[:] = [own.get(metric, np.nan) for metric in NAMES]
        complete = all(run.complete for run in groups[name])
        about = {"complete": complete, "sigma": sigma.tolist(), "thresholds": asdict(lines)}
        found[name] = Behavior([each[0] for each in episodes], values, len(groups[name]), about)
    return found


def _read(runs: Sequence[Run], lines: Thresholds) -> list[tuple[Record, dict[str, float], Trace]]:
    """Each trace is opened once. All that is kept of it is what has to wait for σ."""
    episodes: list[Any] = []
    for run in runs:
        for record in sorted(run.scored(), key=lambda record: (record["task"], record["index"])):
            trace = run.trace(record["id"], STREAMS)
            motion: dict[str, np.ndarray] = {
                key: trace[key] for key in ("actions", "query_steps") if key in trace
            }
            if "chunks" in trace:
                motion["chunks"] = np.empty((0, trace["chunks"].shape[1]))
            episodes.append((record, of_scene(trace, record["status"] == "success", lines), motion))
    return episodes


def _sigma(played: Sequence[np.ndarray], dim: int) -> np.ndarray:
    sums = np.zeros((2, dim))
    for actions in played:
        moved = actions.astype(np.float64) - played[0][0]  # A constant then sums to exactly 0.
        sums += moved.sum(0), np.square(moved).sum(0)
    mean, square = sums / max(sum(map(len, played)), 1)
    sigma = np.sqrt(np.maximum(square - mean**2, 0))
    return np.where(sigma > 0, sigma, 1.0)


def diagnose(run: Run | Path | str) -> dict[str, Any]:
    """The means over its scored episodes: `overall`, `per_task` and `per_outcome`."""
    return behaviors({"": [run if isinstance(run, Run) else Run(run)]})[""].summary()


def paired(a: Behavior, b: Behavior) -> dict[str, dict[str, Any]]:
    """B minus A, on the episodes that give a metric in both, and with every seed."""
    found = {}
    for column, name in enumerate(NAMES):
        both = np.stack([each.values[:, column].reshape(each.seeds, -1) for each in (a, b)])
        first, second = both[:, :, ~np.isnan(both).any((0, 1))]
        own: dict[str, Any] = dict.fromkeys(("a", "b", "difference", "ci95"))
        if first.size:
            own |= {"a": first.mean(), "b": second.mean(), "difference": (second - first).mean()}
            own["ci95"] = stats.mean_interval(second - first)
            if name.endswith("_pct"):
                own["ci95"] = [100 * x for x in stats.paired_difference(first > 0, second > 0).ci95]
        found[name] = own | {"pairs": first.size}
    return found

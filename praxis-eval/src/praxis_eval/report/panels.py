"""The tables and plots that explain a comparison, the same for runs and for a study's cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from praxis_contracts.storage import atomic
from praxis_eval.diagnostics.metrics import NAMES
from praxis_eval.report import plots
from praxis_eval.report.tables import Table

_OUTCOMES = ("success", "failure")
_COSTS = NAMES[NAMES.index("latency_p50_ms") :]


@dataclass
class Panels:
    tables: dict[str, Table] = field(default_factory=dict)
    plots: dict[str, bytes] = field(default_factory=dict)

    def export(self, folder: Path) -> None:
        files = {f"{name}.svg": svg for name, svg in self.plots.items()}
        for name, table in self.tables.items():
            files |= {f"{name}.csv": table.csv(), f"{name}.tex": table.latex()}
        for name, content in files.items():
            with atomic(folder / name) as temporary:
                temporary.write_bytes(content)
        for name in {*_FILES} - {*files}:  # An earlier report's must not pass for this one's.
            (folder / name).unlink(missing_ok=True)


_FILES = [
    f"{name}.{kind}"
    for name in ("verdicts", "success", "tasks", "latency", "behavior", "differences", "failures")
    for kind in ("svg", "csv", "tex")
]


def explain(scores: Mapping[str, Mapping[str, Any]], comparisons: Sequence[Any]) -> Panels:
    """A score has `success_rate`, `ci95`, `successes`, `episodes`, `per_task` and `behavior`."""
    made = Panels()
    if comparisons:
        _verdicts(made, comparisons)
    if scores:
        _success(made, scores)
        _behavior(made, {n: s for n, s in scores.items() if s.get("behavior")})
    return made


def _verdicts(made: Panels, comparisons: Sequence[Any]) -> None:
    made.plots["verdicts"] = plots.forest_plot(comparisons)
    made.tables["verdicts"] = Table(
        ("b", "a", "verdict", "difference", "low", "high", "p", "p (Holm)", "pairs"),
        [
            (
                c["b"],
                c["a"],
                c["verdict"],
                c["difference"],
                *c["ci95"],
                c["p_value"],
                c["p_holm"],
                c["pairs"],
            )
            for c in comparisons
        ],
    )
    made.tables["differences"] = Table(
        ("b", "a", "metric", "difference", "low", "high", "pairs"),
        [
            (c["b"], c["a"], name, own["difference"], *own["ci95"], own["pairs"])
            for c in comparisons
            for name, own in c["metrics"].items()
            if own["ci95"]
        ],
    )


def _success(made: Panels, scores: Mapping[str, Mapping[str, Any]]) -> None:
    made.tables["success"] = Table(
        ("name", "success", "low", "high", "solved", "episodes"),
        [
            (n, s["success_rate"], *s["ci95"], s["successes"], s["episodes"])
            for n, s in scores.items()
        ],
    )
    rates = {n: {t: r["success_rate"] for t, r in s["per_task"].items()} for n, s in scores.items()}
    tasks = dict.fromkeys(task for row in rates.values() for task in row)
    rows = [(task, *(row.get(task) for row in rates.values())) for task in tasks]
    made.tables["tasks"] = Table(("task", *rates), rows)
    made.plots["tasks"] = plots.heat_map(rates)


def _behavior(made: Panels, scores: Mapping[str, Mapping[str, Any]]) -> None:
    behavior = {name: score["behavior"] for name, score in scores.items()}
    known = [n for n in NAMES if any(b["overall"][n] is not None for b in behavior.values())]
    motions, costs = ([n for n in known if (n in _COSTS) == cost] for cost in (False, True))
    if motions:
        made.tables["behavior"] = Table(
            ("name", "outcome", "episodes", *motions),
            [
                (
                    name,
                    outcome,
                    b["episodes_used"]["per_outcome"][outcome]["action_l2"],
                    *map(b["per_outcome"][outcome].get, motions),
                )
                for name, b in behavior.items()
                for outcome in _OUTCOMES
                if outcome in b["per_outcome"]
            ],
        )
    if timed := {n: b["overall"] for n, b in behavior.items() if b["overall"]["latency_p50_ms"]}:
        rows = [(name, *map(own.get, costs)) for name, own in timed.items()]
        made.tables["latency"] = Table(("name", *costs), rows)
        rates = {name: (scores[name]["success_rate"], scores[name]["ci95"]) for name in timed}
        points = {name: (own["latency_p50_ms"], rates[name]) for name, own in timed.items()}
        made.plots["latency"] = plots.cost_plot(points)
    stops = {name: b["failures_reach"] for name, b in behavior.items()}
    if any(any(row.values()) for row in stops.values()):
        rows = [(name, *row.values()) for name, row in stops.items()]
        made.tables["failures"] = Table(("name", *next(iter(stops.values()))), rows)
        made.plots["failures"] = plots.stacked_bars(
            stops, "failures, by the furthest stage reached"
        )

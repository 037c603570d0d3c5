"""A run's recorded activations, aligned with its actions and its phases by query step."""

from dataclasses import dataclass

import numpy as np

from praxis_contracts import PraxisError
from praxis_eval.diagnostics.behavior import behaviors, thresholds_of
from praxis_eval.diagnostics.metrics import NAMES
from praxis_eval.diagnostics.stages import phases
from praxis_eval.records import Record, Run
from praxis_vla.interpret.stream import Stream

_PREFIX, _ACTUAL = "extras.stream.", ".actual"
_PROBED = ("transport_pct", "place_pct", "progress", "wrong_path", "accel_l2")


@dataclass
class Recording:
    records: list[Record]
    streams: dict[str, Stream]
    query_steps: np.ndarray
    phases: list[np.ndarray | None]
    """Of each episode, at every step."""
    outcomes: dict[str, np.ndarray]


def read_streams(run: Run) -> Recording:
    if not run.complete:
        raise PraxisError(f"{run.folder} is incomplete. Run its command again to finish it.")
    behavior, lines = behaviors({"": [run]})[""], thresholds_of(run)
    records = behavior.records
    traces = [run.trace(record["id"]) for record in records]
    keys = [key for key in traces[0] if key.startswith(_PREFIX)]
    if not keys:
        raise PraxisError(
            f"{run.folder} holds no activations. A cell records them; any other torch policy does "
            "when it is wrapped in praxis_vla.interpret.recording.Recorded."
        )
    if any(trace.get(key, np.zeros(0)).ndim != 2 for trace in traces for key in keys):
        raise PraxisError(f"{run.folder}: a stream must have one vector for every query.")
    steps = [trace["query_steps"] for trace in traces]
    span = np.arange(max(record["execute"] for record in records))
    actions = np.concatenate(
        [
            t["actions"][np.minimum(s[:, None] + span, len(t["actions"]) - 1)]
            for t, s in zip(traces, steps, strict=True)
        ]
    )
    known = [phases(trace, lines) for trace in traces]
    at_queries = [
        np.full(len(s), -1) if p is None else p[s] for p, s in zip(known, steps, strict=True)
    ]
    shared = (
        np.cumsum([0, *map(len, steps)]),
        np.array([record["task"] for record in records]),
        actions.reshape(len(actions), -1),
        np.concatenate(at_queries),
    )
    values = {
        key.removeprefix(_PREFIX): np.concatenate([t[key] for t in traces], dtype=np.float32)
        for key in keys
    }
    if broken := [name for name, rows in values.items() if not np.isfinite(rows).all()]:
        raise PraxisError(
            f"{run.folder}: the stream {broken[0]!r} is not finite. Check the policy."
        )
    streams = {
        name: Stream(rows, values.get(name + _ACTUAL, rows), *shared)
        for name, rows in values.items()
        if not name.endswith(_ACTUAL)
    }
    outcomes = {"success": np.array([record["status"] == "success" for record in records], float)}
    for name in _PROBED:
        column = behavior.values[:, NAMES.index(name)]
        outcomes[name.removesuffix("_pct")] = column / 100 if name.endswith("_pct") else column
    return Recording(records, streams, np.concatenate(steps), known, outcomes)

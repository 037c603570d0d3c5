"""One episode's behavior metrics. One that its trace cannot give is left out."""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from praxis_eval.diagnostics.stages import STAGES, reached
from praxis_eval.diagnostics.thresholds import Thresholds

Trace = Mapping[str, np.ndarray]

NAMES = (
    *("delta_l2", "accel_l2", "jerk_l2", "action_l2", "window_std"),
    *("boundary_jump", "boundary_jump_sqrt_h", "boundary_ratio", "low_motion_failure_pct"),
    *("progress", "progress_auc", "reversals", "target_path", "directness"),
    *("wrong_motion", "wrong_path", *(f"{stage}_pct" for stage in STAGES)),
    *("latency_p50_ms", "latency_p95_ms", "chunks_per_s", "effective_hz"),
    *("round_trip_ms", "server_ms", "peak_memory_mb"),
)
STREAMS = (
    *("actions", "query_steps", "chunks", "latencies"),
    *("extras.server_seconds", "extras.peak_memory"),
    *(f"objects.{role}" for role in ("hand", "target", "goal", "distractors")),
)
_EPSILON = 1e-8


def of_actions(
    trace: Trace, success: bool, sigma: np.ndarray, lines: Thresholds
) -> dict[str, float]:
    found = _actions(trace, sigma, lines)
    if success or "delta_l2" in found:
        stalled = not success and found["delta_l2"] < lines.low_motion
        found["low_motion_failure_pct"] = 100 * stalled
    return found


def of_scene(trace: Trace, success: bool, lines: Thresholds) -> dict[str, float]:
    """And of the policy's cost."""
    trace = {name: np.asarray(values, np.float64) for name, values in trace.items()}
    found = _objects(trace, lines) | _runtime(trace)
    for stage, holds in reached(trace, lines).items():
        done = success or holds[-1] if stage == "place" else holds.any()
        found[f"{stage}_pct"] = 100 * bool(done)
    return found


def _norms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(values).sum(-1))


def _actions(trace: Trace, sigma: np.ndarray, lines: Thresholds) -> dict[str, float]:
    actions = np.asarray(trace["actions"], np.float64)
    scaled = actions / sigma
    found = {"action_l2": _norms(scaled).mean()}
    for order, name in enumerate(("delta_l2", "accel_l2", "jerk_l2"), 1):
        if len(actions) > order:
            found[name] = _norms(np.diff(actions, order, axis=0)).mean()
    if len(actions) >= lines.window:
        found["window_std"] = _norms(sliding_window_view(scaled, lines.window, 0).std(-1)).mean()
    jumps = _norms(np.diff(scaled, axis=0))
    boundary = np.zeros(len(jumps), bool)
    boundary[trace.get("query_steps", np.zeros(0))[1:].astype(int) - 1] = True
    if boundary.any():
        jump = found["boundary_jump"] = jumps[boundary].mean()
        found["boundary_jump_sqrt_h"] = jump / np.sqrt(trace["chunks"].shape[1])
        if jumps[~boundary].any():
            found["boundary_ratio"] = jump / jumps[~boundary].mean()
    return found


def _objects(trace: Trace, lines: Thresholds) -> dict[str, float]:
    found = {}
    if (target := trace.get("objects.target")) is not None:
        path = found["target_path"] = _norms(np.diff(target, axis=0)).sum()
        found["directness"] = _norms(target[-1] - target[0]) / (path + _EPSILON)
        if (goal := trace.get("objects.goal")) is not None:
            distance = _norms(target - goal)
            found["progress"] = distance[0] - distance[-1]
            found["progress_auc"] = (distance[0] - distance[1:]).mean() / (distance[0] + _EPSILON)
            found["reversals"] = (np.diff(distance) > lines.reversal).sum()
    if (others := trace.get("objects.distractors")) is not None and others.size:
        found["wrong_motion"] = _norms(others[-1] - others[0]).mean()
        found["wrong_path"] = _norms(np.diff(others, axis=0)).sum(0).mean()
    return found


def _runtime(trace: Trace) -> dict[str, float]:
    if (seconds := trace.get("latencies")) is None:
        return {}
    median, slow = 1000 * np.percentile(seconds, [50, 95])
    found = {
        "latency_p50_ms": median,
        "latency_p95_ms": slow,
        "chunks_per_s": len(seconds) / seconds.sum(),
        "effective_hz": len(trace["actions"]) / seconds.sum(),
    }
    if (served := trace.get("extras.server_seconds")) is not None:
        found |= {"round_trip_ms": 1000 * seconds.mean(), "server_ms": 1000 * served.mean()}
    if (memory := trace.get("extras.peak_memory")) is not None:
        found["peak_memory_mb"] = memory.max() / 1e6
    return found

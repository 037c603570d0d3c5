"""Evaluate any robot policy on simulated benchmarks, episode for episode repeatably."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from praxis_eval.comparison import compare
    from praxis_eval.config import EvalConfig
    from praxis_eval.diagnostics.behavior import diagnose
    from praxis_eval.evaluation import evaluate
    from praxis_eval.records import Run

# Imported on first use: a simulator's own environment has only what its worker needs.
_HOMES = {
    "EvalConfig": "config",
    "Run": "records",
    "compare": "comparison",
    "diagnose": "diagnostics.behavior",
    "evaluate": "evaluation",
}
__all__ = ["EvalConfig", "Run", "compare", "diagnose", "evaluate"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

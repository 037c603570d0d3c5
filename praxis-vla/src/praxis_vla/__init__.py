"""Build, train and compare vision-language-action policies, one changed axis at a time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from praxis_vla.cell import Cell
    from praxis_vla.policy import load_policy
    from praxis_vla.study.run import run_study

# Imported on first use, because torch takes seconds to load and `--help` must not.
_HOMES = {"Cell": "cell", "load_policy": "policy", "run_study": "study.run"}
__all__ = ["Cell", "load_policy", "run_study"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

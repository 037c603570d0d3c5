"""How figures are written, the same on the terminal and on the page."""

from collections.abc import Mapping, Sequence
from typing import Any


def percent(rate: float | None) -> str:
    return "incomplete" if rate is None else f"{100 * rate:.1f}%"


def number(value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)


def interval(bounds: Sequence[float] | None) -> str:
    return "" if bounds is None else f"{percent(bounds[0])} to {percent(bounds[1])}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def effect(comparison: Mapping[str, Any]) -> str:
    low, high = map(points, comparison["ci95"])
    return f"{points(comparison['difference'])} points ({low} to {high})"


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def verdict(comparison: Mapping[str, Any]) -> str:
    needs = " and ".join(f"{count:,} {unit}" for unit, count in comparison["needed"].items())
    return comparison["verdict"] + (f" (about {needs} would resolve it)" if needs else "")


def setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {setting(inner)}" for name, inner in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(setting, value)) or "none"
    return {"None": "unset", "True": "true", "False": "false"}.get(str(value), str(value))

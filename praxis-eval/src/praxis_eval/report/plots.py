"""Plots as SVG. Labels are text, never formulas."""

import functools
import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

import numpy as np

Line = Sequence[tuple[float, float]]
Bounded = tuple[float, Sequence[float]]
"""A value and its interval."""

_P = ParamSpec("_P")
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "svg.hashsalt": "praxis",
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_VERDICTS = {"better": "#157347", "worse": "#b3261e", "not resolved": "#5b6575"}
_STEPS = ("#c9ced6", "#bcd7f0", "#7fb2e0", "#3f7fc4", "#1b4a86")
_MOST_LABELLED = 12
_MOST_TASKS = 60


def _svg(draw: Callable[_P, Any]) -> Callable[_P, bytes]:
    """`draw` returns its axes."""

    @functools.wraps(draw)
    def drawn(*arguments: _P.args, **options: _P.kwargs) -> bytes:
        import matplotlib

        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The reader's own fonts draw the text.
            figure, svg = draw(*arguments, **options).figure, io.BytesIO()
            notes = {"Date": None, "Creator": None}
            figure.savefig(svg, format="svg", metadata=notes, bbox_inches="tight")
        return svg.getvalue()

    return drawn


def _axes(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height)).add_axes((0, 0, 1, 1))


def _rows(axes: Any, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [textwrap.fill(label, 44) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)


def _legend(axes: Any, columns: int) -> None:
    below = -0.5 / axes.figure.get_figheight()
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, below), ncols=columns, frameon=False)


@_svg
def line_plot(
    series: Mapping[str, Sequence[Line]], x_label: str, y_label: str, *, log_x: bool = False
) -> Any:
    """Each label has one colour and any number of lines. The y axis is logarithmic."""
    from matplotlib import ticker

    axes = _axes(4.2, 2.5)
    for number, (label, lines) in enumerate(series.items()):
        look = {"color": f"C{number % 10}", "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}
        for turn, line in enumerate(lines):
            x, y = zip(*line, strict=True)
            marker = "o" if len(line) < 20 else None
            axes.plot(x, y, label=None if turn else label, marker=marker, markersize=4, **look)
    axes.set(xlabel=x_label, ylabel=y_label, yscale="log")
    if log_x:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:.3g}" if high < 12 * low else ticker.NullFormatter())
    axes.grid(alpha=0.25)
    _legend(axes, 2)
    return axes


@_svg
def forest_plot(comparisons: Sequence[Mapping[str, Any]]) -> Any:
    axes = _axes(4.0, 0.2 + 0.34 * len(comparisons))
    axes.axvline(0, color="black", linewidth=0.8)
    for row, each in enumerate(comparisons):
        colour = _VERDICTS[each["verdict"]]
        axes.plot(100 * np.array(each["ci95"]), [row, row], color=colour, linewidth=2)
        axes.plot(100 * each["difference"], row, "o", color=colour)
    axes.set_yticks(range(len(comparisons)), [f"{c['b']}\nagainst {c['a']}" for c in comparisons])
    reach = 105 * max(abs(bound) for each in comparisons for bound in each["ci95"])
    label = "difference in success (points), with its 95% interval"
    axes.set(xlabel=label, xlim=(-reach, reach), ylim=(len(comparisons) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.25)
    return axes


@_svg
def heat_map(rates: Mapping[str, Mapping[str, float]]) -> Any:
    """Rows of cells, and columns of tasks."""
    tasks = list(next(iter(rates.values())))
    named = len(tasks) <= _MOST_TASKS
    axes = _axes(0.4 * min(len(tasks), _MOST_TASKS), 0.28 * len(rates))
    values = np.array([[row.get(task, np.nan) for task in tasks] for row in rates.values()])
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1.6, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(tasks) * named), tasks * named, rotation=45, ha="right")
    for (row, column), value in np.ndenumerate(values) if named else ():
        axes.text(column, row, f"{100 * value:.0f}", ha="center", va="center")
    _rows(axes, list(rates))
    return axes


@_svg
def cost_plot(points: Mapping[str, tuple[float, Bounded]]) -> Any:
    """Each name's latency, and its success. Of many, those that none beats on both are named."""
    axes = _axes(4.2, 2.5)
    for name, (cost, (rate, bounds)) in points.items():
        beaten = any(c < cost and r >= rate for c, (r, _) in points.values())
        named = len(points) <= _MOST_LABELLED or not beaten
        (dot,) = axes.plot(cost, 100 * rate, "o", **{"label": name} if named else {"color": "0.7"})
        axes.plot([cost] * 2, 100 * np.array(bounds), color=dot.get_color(), alpha=0.5)
    axes.set(xlabel="median query (ms)", ylabel="success (%)", ylim=(-3, 103))
    axes.set_xlim(left=0, right=1.1 * max(cost for cost, _ in points.values()))
    axes.grid(alpha=0.25)
    _legend(axes, 2)
    return axes


@_svg
def stacked_bars(counts: Mapping[str, Mapping[str, int]], label: str) -> Any:
    axes, left = _axes(3.4, 0.15 + 0.28 * len(counts)), np.zeros(len(counts))
    for part, colour in zip(next(iter(counts.values())), _STEPS, strict=False):
        sizes = [row[part] for row in counts.values()]
        axes.barh(range(len(counts)), sizes, left=left, color=colour, label=part)
        left = left + sizes
    axes.set_xlabel(label)
    axes.xaxis.get_major_locator().set_params(integer=True)
    _rows(axes, list(counts))
    _legend(axes, 5)
    return axes


@_svg
def timeline(
    steps: np.ndarray, lines: Mapping[str, np.ndarray], phases: Mapping[str, np.ndarray]
) -> Any:
    """Each line is scaled to its own peak. `phases` says at which steps each one holds."""
    axes = _axes(3.4, 0.3 * len(lines))
    for (name, holds), colour in zip(
        phases.items(), ("#f1f1f1", "#fde9c8", "#d9f0dc", "#dbe7f7"), strict=False
    ):
        if len(when := np.flatnonzero(holds)):
            axes.axvspan(when[0], when[-1] + 1, color=colour, label=name, linewidth=0)
    for row, values in enumerate(lines.values()):
        top = row + 0.4 - 0.8 * values / (values.max() or 1)
        axes.fill_between(steps, row + 0.4, top, step="post", color="#1b4a86", zorder=2)
    axes.set_xlabel("step")
    _rows(axes, list(lines))
    if phases:
        _legend(axes, 4)
    return axes

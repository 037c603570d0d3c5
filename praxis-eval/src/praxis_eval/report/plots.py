"""Line plots as SVG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

Line = Sequence[tuple[float, float]]


def line_plot(
    series: Mapping[str, Sequence[Line]], x_label: str, y_label: str, *, log_x: bool = False
) -> bytes:
    """Each label has one colour and any number of lines. The y axis is logarithmic."""
    import matplotlib
    from matplotlib import ticker
    from matplotlib.figure import Figure

    style = {"font.size": 9, "text.parse_math": False, "svg.hashsalt": "praxis"}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure(figsize=(4.8, 3.0 + 0.09 * len(series)), layout="constrained")
        axes = figure.subplots()
        for number, (label, lines) in enumerate(series.items()):
            look: dict[str, Any] = {
                "color": f"C{number % 10}",
                "linestyle": ("-", "--", ":", "-.")[number // 10 % 4],
            }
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
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()

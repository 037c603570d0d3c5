"""`python scripts/reference_figures.py RUN PLOT`: the tables and the plot of docs/reference.md."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from praxis_eval.report import phrases

BASE = "bar-oat-smolvlm"
# Each cell's label, and its LIBERO success in the OAT paper.
PANELS: dict[str, dict[str, tuple[str, float | None]]] = {
    "Codec, under BAR": {
        "bar-bin-smolvlm": ("Bin", 14.4),
        "bar-fast-smolvlm": ("FAST", 23.0),
        "bar-quest-smolvlm": ("QueST", 48.2),
        BASE: ("OAT", 56.3),
    },
    "OAT, stopped after": {
        f"{BASE}+stop_after=1": ("1 token", 11.7),
        f"{BASE}+stop_after=2": ("2", 39.8),
        f"{BASE}+stop_after=4": ("4", 46.4),
        BASE: ("8", 56.3),
    },
    "Objective, and vision": {
        BASE: ("BAR", None),
        "fm-smolvlm": ("FM", None),
        "ki-oat-smolvlm": ("KI", None),
        f"{BASE}+blind=true": ("BAR, blind", None),
    },
}


def plot(cells: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, (title, members) in zip(panels, PANELS.items(), strict=True):
        for x, (name, (_, published)) in enumerate(members.items()):
            cell = cells[name]
            axes.plot([x, x], [100 * end for end in cell["ci95"]], color="#1b4a86")
            axes.plot(x, 100 * cell["success_rate"], "o", color="#1b4a86")
            axes.plot(
                [x - 0.13] * 3, [100 * rate for rate in cell["per_seed"]], ".", color="#7fb2e0"
            )
            axes.plot(x + 0.2, published or float("nan"), "D", color="#c96a00", fillstyle="none")
        axes.set_xticks(range(len(members)), [label for label, _ in members.values()])
        axes.set(title=title, ylim=(0, 100), xlim=(-0.5, len(members) - 0.5))
        axes.grid(axis="y", alpha=0.25)
    panels[0].set_ylabel("success (%)")
    labels = ["95% interval", "Measured on MetaWorld", "Each seed", "Published on LIBERO"]
    figure.legend(panels[0].lines[:4], labels, loc="outside lower center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "praxis", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def table(header: list[str], rows: list[list[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


def rate(score: dict[str, Any]) -> str:
    return "{:.0f} ({:.0f}–{:.0f})".format(
        *(100 * x for x in (score["success_rate"], *score["ci95"]))
    )


def held_out_error(cell: dict[str, Any]) -> str:
    if "stop_after" in cell["name"]:  # Validation decodes all tokens.
        return ""
    errors = [log["validation"][-1]["action_mse"] for log in cell["training"]]
    return f"{statistics.mean(errors):.3f} ({min(errors):.3f}–{max(errors):.3f})"


def main(folder: str, picture: str) -> None:
    results = json.loads(Path(folder, "results.json").read_bytes())
    if not results["complete"] or results["smoke"]:
        sys.exit(f"{folder} holds no complete study. Run it to its end first.")
    cells = {cell["name"]: cell for cell in results["cells"]}
    against = {pair["b"]: pair for pair in results["comparisons"]}
    rows = []
    for name, cell in cells.items():
        pair = against.get(name)
        found = (
            [phrases.effect(pair), phrases.p_value(pair["p_holm"]), pair["verdict"]]
            if pair
            else [""] * 3
        )
        rows.append([f"`{name}`", rate(cell), *found, held_out_error(cell)])
    table(
        [
            "Cell",
            "Success, %",
            "Against the base",
            "p (Holm)",
            "Verdict",
            "Held-out error (seeds' range)",
        ],
        rows,
    )
    rows = [[f"`{name}`", *map(rate, cell["per_task"].values())] for name, cell in cells.items()]
    table(["Cell", *cells[BASE]["per_task"]], rows)
    plot(cells, Path(picture))


if __name__ == "__main__":
    main(*sys.argv[1:])

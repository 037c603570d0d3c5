"""The study's page, and its tables and plots as files."""

import functools
import logging
from pathlib import Path
from typing import Any

from praxis_contracts import PraxisError
from praxis_contracts.fingerprints import code_fingerprint
from praxis_eval.records import Run
from praxis_eval.replay import replay
from praxis_eval.report.films import side_by_side
from praxis_eval.report.page import write_page
from praxis_eval.report.panels import Panels, explain
from praxis_eval.report.plots import line_plot
from praxis_eval.report.tables import Table
from praxis_vla.study.cache import Cache

logger = logging.getLogger(__name__)

_EPISODES_FILMED = 4


def write_study_report(
    results: dict[str, Any], runs: dict[str, Run], features: Any, cache: Cache, out: Path
) -> None:
    """`runs` has each cell's first evaluation with its first seed."""
    panels = {}
    for entry in results["evals"]:
        scores = {
            c["name"]: c["evals"][entry] for c in results["cells"] if c["evals"][entry]["episodes"]
        }
        panels[entry] = explain(scores, [c for c in results["comparisons"] if c["eval"] == entry])
        panels[entry].export(out / "exports" / entry)
    training = _training(results["cells"])
    training.export(out / "exports")
    try:
        films, problem = side_by_side(runs, _EPISODES_FILMED, functools.partial(_film, cache)), None
    except PraxisError as error:  # The figures stand without the videos.
        films, problem = {}, str(error)
        logger.warning("The report has no videos: %s", problem)
    values = {"panels": panels, "training": training, "features": features}
    values |= {"study": results, "films": films, "film_problem": problem}
    write_page(out / "report.html", "study.html", ("praxis_vla.study",), **values)


def _training(cells: list[dict[str, Any]]) -> Panels:
    made = Panels()
    for series, key, label in (
        ("curve", "loss", "training loss"),
        ("validation", "action_mse", "held-out action error"),
    ):
        lines = {  # A head's likelihood can be negative, so the flow's own loss stands for it.
            cell["name"]: [
                [(p["step"], p.get("flow_loss", p[key])) for p in log[series]]
                for log in cell["training"]
            ]
            for cell in cells
            if cell["training"] and all(log[series] for log in cell["training"])
        }
        if lines:
            made.plots[key] = line_plot(lines, "step", label)
    if rows := [
        (cell["name"], log["seed"], *figure)
        for cell in cells
        for log in cell["training"]
        for figure in log["quality"].items()
    ]:
        made.tables["stages"] = Table(("cell", "seed", "on held-out episodes", "value"), rows)
    return made


def _film(cache: Cache, run: Run, wanted: list[str]) -> list[tuple[str, bytes]]:
    def build(folder: Path) -> None:
        for name, video in replay(run, wanted):
            (folder / f"{wanted.index(name)}.mp4").write_bytes(video)

    inputs = {"run": run.folder.name, "episodes": wanted, "code": code_fingerprint(replay)}
    folder = cache.get("videos", inputs, build)
    return [(name, (folder / f"{number}.mp4").read_bytes()) for number, name in enumerate(wanted)]

"""The study's page."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

from praxis_contracts import PraxisError
from praxis_contracts.fingerprints import code_fingerprint
from praxis_eval.records import Run
from praxis_eval.replay import replay
from praxis_eval.report.page import write_page
from praxis_eval.report.plots import line_plot
from praxis_eval.report.runs import choose_episodes
from praxis_vla.study.cache import Cache
from praxis_vla.study.results import CellRecords

logger = logging.getLogger(__name__)

_EPISODES_FILMED = 4
_MOST_VIDEOS = 24


def write_study_report(
    results: dict[str, Any], records: dict[str, CellRecords], cache: Cache, path: Path
) -> None:
    plots = []
    for series, key, label in (
        ("curve", "loss", "training loss (not comparable across objectives or codecs)"),
        ("validation", "action_mse", "held-out action error (comparable across cells)"),
    ):
        lines = {
            cell["name"]: [[(p["step"], p[key]) for p in log[series]] for log in cell["training"]]
            for cell in results["cells"]
            if cell["training"] and all(log[series] for log in cell["training"])
        }
        if lines:
            plots.append((label, line_plot(lines, "step", label.partition(" (")[0])))
    first = results["evals"][0]
    runs = {name: own.runs[first][0] for name, own in records.items() if own.runs[first]}
    try:
        films, problem = _films(runs, cache), None
    except PraxisError as error:  # The figures stand without the videos.
        films, problem = {}, str(error)
        logger.warning("The report has no videos: %s", problem)
    values = {"study": results, "plots": plots, "films": films, "film_problem": problem}
    write_page(path, "study.html", ("praxis_vla.study",), **values)


def _films(runs: dict[str, Run], cache: Cache) -> dict[str, list[tuple[str, dict[str, Any]]]]:
    """For some episodes, each cell's rollout with its first seed."""
    shown = dict(list(runs.items())[:_MOST_VIDEOS])
    count = min(_EPISODES_FILMED, _MOST_VIDEOS // max(len(shown), 1))
    films = defaultdict(list)
    chosen = choose_episodes(list(shown.values()), count) if shown else []
    for cell, run in shown.items():
        wanted = [run.find(*start) for start in chosen]

        def build(folder: Path, run: Run = run, wanted: list[str] = wanted) -> None:
            for name, video in replay(run, wanted):
                (folder / f"{wanted.index(name)}.mp4").write_bytes(video)

        inputs = {"run": run.folder.name, "episodes": wanted, "code": code_fingerprint(replay)}
        folder = cache.get("videos", inputs, build)
        for number, name in enumerate(wanted):
            record = run.episodes[name]
            if video := (folder / f"{number}.mp4").read_bytes():
                title = f"{record['task']} #{record['index']}: {record['instruction']}"
                films[title].append((cell, {**record, "video": video}))
    return films

"""The page for one run, or for several beside each other."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from praxis_contracts import PraxisError
from praxis_eval.comparison import compare, judge, outcomes
from praxis_eval.records import Record, Run
from praxis_eval.report.page import write_page

_SCORED = ("success", "failure")


def write_run_report(runs: Sequence[Run], path: Path, videos: int = 0) -> None:
    """Later runs are compared with the first. Up to `videos` episodes of each are filmed."""
    comparisons: list[dict[str, Any]] = []
    pairs, refusals = [], []
    for run in runs[1:]:
        try:
            comparisons.append({"b": str(run.folder), **compare(runs[0], run)})
            pairs.append(outcomes([runs[0], run]))
        except PraxisError as error:
            refusals.append(str(error))
    for comparison, corrected in zip(comparisons, judge(pairs), strict=True):
        comparison.update(corrected)
    sections = [
        {
            "name": str(run.folder) if len(runs) > 1 else run.folder.resolve().name,
            "info": run.info,
            "results": run.results,
            "errors": [record["error"] for record in run.episodes.values() if record["error"]],
            "clipped": sum(record.get("clipped", 0) for record in run.scored()),
            "films": film([run], videos)[0],
        }
        for run in runs
    ]
    write_page(path, "runs.html", runs=sections, comparisons=comparisons, refusals=refusals)


def film(runs: Sequence[Run], count: int) -> list[list[Record]]:
    """The same `count` episodes of each run, as records with a `video`.

    Each task comes once before any comes twice, and episodes whose outcomes differ come first.
    """
    shared = [
        record
        for record in (runs[0].scored() if count else [])
        if all(run.episodes.get(record["id"], {}).get("status") in _SCORED for run in runs)
    ]
    shared.sort(key=lambda record: -len({run.episodes[record["id"]]["status"] for run in runs}))
    queues: dict[str, list[str]] = {}
    for record in shared:
        queues.setdefault(record["task"], []).append(record["id"])
    ranked = [(turn, name) for queue in queues.values() for turn, name in enumerate(queue)]
    chosen = [name for _, name in sorted(ranked, key=lambda pair: pair[0])[:count]]
    if not chosen:
        return [[] for _ in runs]
    from praxis_eval.replay import replay_all

    wanted = [(run, name) for run in runs for name in chosen]
    videos = {(run, name): video for run, name, video in replay_all(wanted)}
    return [
        [{**run.episodes[name], "video": videos[run, name]} for name in chosen if videos[run, name]]
        for run in runs
    ]

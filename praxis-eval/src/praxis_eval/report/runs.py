"""The page for one run, or for several beside each other."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from praxis_contracts import PraxisError
from praxis_eval.comparison import compare, judge, outcomes
from praxis_eval.records import Record, Run
from praxis_eval.report.page import write_page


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
            "films": _film(run, videos),
        }
        for run in runs
    ]
    write_page(path, "runs.html", runs=sections, comparisons=comparisons, refusals=refusals)


def choose_episodes(runs: Sequence[Run], count: int) -> list[tuple[str, int]]:
    """Tasks and indices worth watching. Each task comes once before any comes twice, and episodes
    on which the runs disagree come first."""
    statuses = defaultdict(set)
    for record in (record for run in runs for record in run.scored()):
        statuses[record["task"], record["index"]].add(record["status"])
    turns: Counter[str] = Counter()
    ranks = {}
    for task, index in sorted(statuses, key=lambda start: -len(statuses[start])):
        turns[task] += 1
        ranks[task, index] = turns[task]
    return sorted(ranks, key=ranks.__getitem__)[:count]


def _film(run: Run, count: int) -> list[Record]:
    names = [run.find(*start) for start in choose_episodes([run], count)] if count else []
    if not names:
        return []
    from praxis_eval.replay import replay

    videos = dict(replay(run, names))
    return [{**run.episodes[name], "video": videos[name]} for name in names if videos[name]]

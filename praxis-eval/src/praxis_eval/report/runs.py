"""The page for one run, or for several beside each other."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from praxis_contracts import PraxisError
from praxis_eval.comparison import compare, judge, outcomes
from praxis_eval.diagnostics.behavior import behaviors, paired
from praxis_eval.records import Run
from praxis_eval.report.page import write_page
from praxis_eval.report.panels import Panels, explain


def write_run_report(runs: Sequence[Run], path: Path, videos: int | None = None) -> None:
    """Later runs are compared with the first, and `videos` episodes are filmed side by side.

    With None it reads no trace and draws no plot: that is the page that every run ends with.
    """
    named = {str(run.folder) if len(runs) > 1 else run.folder.resolve().name: run for run in runs}
    base, *others = named
    comparisons: list[dict[str, Any]] = []
    pairs, refusals = [], []
    for name in others:
        try:
            found = compare(runs[0], named[name], metrics=False)
            comparisons.append({"a": base, "b": name, **found})
            pairs.append(outcomes([runs[0], named[name]]))
        except PraxisError as error:
            refusals.append(str(error))
    for comparison, corrected in zip(comparisons, judge(pairs), strict=True):
        comparison.update(corrected)
    panels, films = Panels(), {}
    if videos is not None:
        from praxis_eval.report.films import side_by_side

        alike = {name: named[name] for name in (base, *(each["b"] for each in comparisons))}
        panels, films = _explain(alike, comparisons), side_by_side(alike, videos)
        panels.export(path.parent / "exports")
    sections = [
        {
            "name": name,
            "info": run.info,
            "results": run.results,
            "errors": [record["error"] for record in run.episodes.values() if record["error"]],
            "clipped": sum(record.get("clipped", 0) for record in run.scored()),
        }
        for name, run in named.items()
    ]
    values: dict[str, Any] = {"comparisons": comparisons, "refusals": refusals, "films": films}
    write_page(path, "runs.html", runs=sections, panels=panels, **values)


def _explain(runs: dict[str, Run], comparisons: list[dict[str, Any]]) -> Panels:
    if not (whole := {name: [run] for name, run in runs.items() if run.complete}):
        return Panels()
    found, scores = behaviors(whole), {}
    for each in comparisons:
        each["metrics"] = paired(found[each["a"]], found[each["b"]])
    for name, behavior in found.items():
        results = runs[name].results
        scores[name] = results["overall"] | results | {"behavior": behavior.summary()}
    return explain(scores, comparisons)

"""What `interpret` shows and exports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from praxis_contracts import PraxisError
from praxis_contracts.storage import atomic, read_json, write_json
from praxis_eval.diagnostics.stages import PHASES
from praxis_eval.records import Run, exclusive
from praxis_eval.report.page import write_page
from praxis_eval.report.panels import Panels
from praxis_eval.report.plots import timeline
from praxis_eval.report.tables import Table
from praxis_vla.interpret.config import InterpretConfig
from praxis_vla.interpret.foresight import CONTROLS
from praxis_vla.interpret.labels import LABELS
from praxis_vla.interpret.metrics import NAMES
from praxis_vla.sampling import spaced
from praxis_vla.study.cache import Cache
from praxis_vla.study.interpretation import Features, analyse

FORMAT_VERSION = 1
_COLUMNS = (*NAMES, *CONTROLS, "agreement")
_SHOWN = 8
_MOST_TIMELINES = 24
_TO_LABEL = 45
_EXAMPLES = 3


def find_runs(folders: Sequence[Path]) -> dict[str, Run]:
    """Runs by name. A study stands for its cells' first evaluation with their first seed."""
    runs = {}
    for folder in folders:
        if not (folder / "study.json").exists():
            runs[str(folder)] = Run(folder)
            continue
        study = read_json(folder / "results.json", FORMAT_VERSION)
        inner = Path(f"seed-{study['seeds'][0]}", study["evals"][0])
        for cell in (cell["name"] for cell in study["cells"] if cell["episodes"]):
            name = f"{folder}/{cell}" if len(folders) > 1 else cell
            runs[name] = Run(folder / "cells" / cell / inner)
    if not runs:
        raise PraxisError("no cell has been evaluated there. Finish the study first.")
    return runs


def interpret(
    runs: dict[str, Run], config: InterpretConfig, out: Path, sheet: Path | None = None
) -> dict[str, Any]:
    """Writes `features.json`, `features.html` and the exports. Returns what the page shows."""
    if sheet is not None and sheet.exists():
        raise PraxisError(f"{sheet} exists, and may hold your labels. Export to a new file.")
    with exclusive(out):
        found = analyse(runs, config, Cache(out / "cache"))
        summaries = [each.summary() for each in found]
        results = {
            "settings": config.dump(),
            "weak_labels": not config.labels,
            "streams": summaries,
        }
        write_json(out / "features.json", FORMAT_VERSION, results)
        panels = _panels(found, summaries)
        panels.export(out / "exports")
        rows = [row for each in found for row in _rows(each, np.flatnonzero(each.labels >= 0))]
        _write(out / "features.csv", Table(_header("model_label"), rows))
        if sheet is not None:
            _write(sheet, _sheet(found))
        shown = {"results": results, "panels": panels, "titles": list(map(_title, found))}
        write_page(out / "features.html", "features.html", ("praxis_vla.study",), features=shown)
    return shown


def _write(path: Path, table: Table) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(table.csv())


def _panels(found: Sequence[Features], summaries: Sequence[dict[str, Any]]) -> Panels:
    made = Panels()
    made.tables["features"] = Table(
        ("cell", "stream", "NMSE", "dead", *LABELS, "beyond controls", "seed agreement"),
        [
            (
                s["cell"],
                s["stream"],
                s["nmse"],
                s["dead"],
                *s["labels"].values(),
                s["beyond_controls"],
                s["medians"]["agreement"],
            )
            for s in summaries
        ],
    )
    made.tables["probes"] = Table(
        ("cell", "stream", "outcome", "score", "all features", "without predictive"),
        [
            (s["cell"], s["stream"], outcome, *probe.values())
            for s in summaries
            for outcome, probe in s["probes"].items()
            if probe["all"] is not None
        ],
    )
    for number, each in enumerate(found[:_MOST_TIMELINES]):
        made.plots[f"timeline-{number + 1}"] = _timeline(each)
    return made


def _episode(features: Features) -> int:
    """The first that succeeded, if any did."""
    return int(features.recording.outcomes["success"].argmax())


def _title(features: Features) -> str:
    record = features.recording.records[_episode(features)]
    episode = f"{record['task']} #{record['index']} ({record['status']})"
    return f"{features.cell}, {features.name}: {episode}"


def _timeline(features: Features) -> bytes:
    """The episode's strongest features, in the order in which they come on."""
    episode, recording = _episode(features), features.recording
    rows = slice(*features.stream.bounds[episode : episode + 2])
    codes = features.codes[rows].toarray()
    strongest = np.argsort(-codes.sum(0))[:_SHOWN]
    lines = {
        f"{j}, {(*LABELS, 'dead')[features.labels[j]]}": np.append(codes[:, j], codes[-1, j])
        for j in sorted(strongest, key=lambda j: codes[:, j].argmax())
    }
    steps = np.append(recording.query_steps[rows], recording.records[episode]["steps"])
    known = recording.phases[episode]
    bands = {} if known is None else {name: known == i for i, name in enumerate(PHASES)}
    return timeline(steps, lines, bands)


def _header(label: str) -> tuple[str, ...]:
    return ("cell", "stream", "sae", "feature", label, *_COLUMNS, *PHASES)


def _rows(features: Features, which: np.ndarray) -> list[list[Any]]:
    values = np.column_stack([features.metrics[name] for name in (*_COLUMNS, "phases")])
    return [
        [features.cell, features.name, features.sae, int(j), LABELS[features.labels[j]]]
        + [None if np.isnan(value) else float(f"{value:.5g}") for value in values[j]]
        for j in which
    ]


def _sheet(found: Sequence[Features]) -> Table:
    """A spread of each stream's features, with where each is strongest and no label to sway you."""
    rows = []
    for each in found:
        order = np.argsort(each.metrics["coverage"], kind="stable")
        kinds = [order[each.labels[order] == label] for label in range(len(LABELS))]
        step = _TO_LABEL // len(LABELS)
        which = np.sort(np.concatenate([spaced(own, step) for own in kinds]))
        for row, values in zip(_rows(each, which), each.codes[:, which].T.toarray(), strict=True):
            peaks = [i for i in np.argsort(-values)[:_EXAMPLES] if values[i]]
            records, steps = each.recording.records, each.recording.query_steps
            where = [f"{records[each.stream.episode[i]]['id']} at step {steps[i]}" for i in peaks]
            rows.append([*row[:4], None, *row[5:], "; ".join(where)])
    return Table((*_header("label"), "strongest"), rows)

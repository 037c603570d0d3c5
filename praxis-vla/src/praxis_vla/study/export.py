"""A cell or a codec for others: its files, and a card that says what it is and how it did."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from praxis_contracts import PraxisError
from praxis_contracts.storage import atomic_folder
from praxis_eval.records import Run
from praxis_eval.report import phrases
from praxis_vla import hub
from praxis_vla.cell import CellConfig
from praxis_vla.checkpoint import load_codec, read_about
from praxis_vla.policy import identify, load_policy
from praxis_vla.settings import parse


def export(source: str, to: str, runs: Sequence[Path] | None, *, public: bool = False) -> str:
    folder, uploads = hub.locate(source), to.startswith(hub.SCHEME)
    kind = "codec" if (folder / "codec.json").exists() else "cell"
    about = read_about(folder, kind)
    if uploads and (local := next(_local_paths(about[kind]), None)):
        raise PraxisError(
            f"this {kind} names {local}, which others do not have. Put that on the Hub, and train "
            "with its id."
        )
    with contextlib.ExitStack() as stack:
        target = Path(stack.enter_context(tempfile.TemporaryDirectory()) if uploads else to)
        (made := stack.enter_context(atomic_folder(target))).mkdir()
        for suffix in ("json", "safetensors"):
            shutil.copyfile(folder / f"{kind}.{suffix}", made / f"{kind}.{suffix}")
        if kind == "cell":
            from praxis_vla.lerobot_cell.modeling_praxis_cell import write_lerobot_files

            beside = [path.parent for path in sorted(folder.parent.glob("*/run.json"))]
            card = _cell_card(about, runs or beside, given=bool(runs))
            write_lerobot_files(load_policy(made, device="cpu"), made)
        else:
            load_codec(made)
            card = _codec_card(about)
        name = to if uploads else "FOLDER"
        (made / "README.md").write_text(card.replace("{source}", name, 1), encoding="utf-8")
        if uploads:
            hub.upload(made, to, public=public)
    return to


def _local_paths(value: Any) -> Any:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _local_paths(inner)
    elif isinstance(value, str) and value.removeprefix("lerobot:").startswith(("/", "~")):
        yield value


def _page(title: str, usage: str, settings: dict[str, Any], results: str = "") -> str:
    header = "---\nlibrary_name: praxis-vla\npipeline_tag: robotics\n---"
    shown = json.dumps(settings, indent=2)
    return (
        f"{header}\n\n# {title}\n\n```python\n{usage}\n```\n\n{results}"
        f"## Settings\n\n```json\n{shown}\n```\n"
    )


def _codec_card(about: dict[str, Any]) -> str:
    usage = 'codec, scaling = praxis_vla.checkpoint.load_codec("{source}")'
    settings = {key: about[key] for key in ("codec", "horizon", "dim")}
    return _page(f"The action codec {about['codec']['name']}", usage, settings)


def _cell_card(about: dict[str, Any], folders: Sequence[Path], *, given: bool) -> str:
    cell, lines = parse(CellConfig, about["cell"]), []
    for run in map(Run, folders):
        if run.complete and run.info["policy"].rpartition("/")[0] == identify(about, cell):
            lines.append(f"- {_result(run)}\n")
        elif given:
            raise PraxisError(f"{run.folder} is no complete run of this checkpoint. Leave it out.")
    results = "".join(lines) or "None has been recorded with it.\n"
    if about.get("smoke"):
        results = "None: this is a smoke test's checkpoint, with a tiny random backbone.\n"
    settings = {key: about.get(key) for key in ("cell", "contract", "sources", "train", "seed")}
    usage = 'policy = praxis_vla.load_policy("{source}")'
    return _page(f"The cell {cell.name}", usage, settings, f"## Results\n\n{results}\n")


def _result(run: Run) -> str:
    overall, protocol = run.results["overall"], run.info["protocol"]
    conditions = {"protocol": protocol["name"], **protocol["overrides"], "tasks": list(run.tasks)}
    conditions |= {"execute": run.info["execute"], "seed": run.info["seed"]}
    comparable = protocol["comparable"] and not protocol["overrides"]
    return (
        f"**{phrases.percent(overall['success_rate'])}** of {overall['episodes']} episodes (95% "
        f"interval {phrases.interval(overall['ci95'])}) on `{run.info['benchmark']}`, with "
        f"`{json.dumps(conditions).replace('`', '')}`."
        + " Not comparable with published scores."
        * (not comparable)
    )

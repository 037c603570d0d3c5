"""The `praxis-vla` command. Each command imports what it needs, so that help is instant."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from praxis_contracts.transport import DEFAULT_ADDRESS
from praxis_eval import cli as evaluator
from praxis_eval import terminal
from praxis_eval.report import phrases

app = terminal.new_app("Controlled one-axis studies of vision-language-action policies.")

Study = Annotated[Path, Argument(help="A study file.")]
Out = Annotated[Path, Option(help="The study's folder. The same command resumes.")]
Smoke = Annotated[bool, Option("--smoke", help="Prove the wiring on tiny random backbones.")]
On = Annotated[str, Option(help="local, slurm, ray or ray:HOST:PORT.")]
Devices = Annotated[int, Option(help="GPUs for one training, or processes where there are none.")]
Shard = Annotated[bool, Option("--shard", help="Split what trains among the devices (FSDP).")]
Jobs = Annotated[int | None, Option(help="Cells at once; by default one for each GPU.")]
Cores = Annotated[int | None, Option(help="For a job on a cluster.")]
Slurm = Annotated[list[str] | None, Option(help="An option of sbatch: NAME=VALUE.")]


def _run_study(given: dict[str, Any], *, evaluate: bool) -> dict[str, Any]:
    from praxis_vla.study.run import run_study

    given["slurm"] = evaluator.split_settings(given["slurm"])
    return run_study(**given, evaluate=evaluate)


@app.command()
def example(name: Annotated[str, Argument()] = "quickstart") -> None:
    """Print one of the study files that come with Praxis."""
    from praxis_contracts.errors import choose

    files = {path.stem: path for path in sorted(Path(__file__).parent.glob("studies/*.yaml"))}
    print(files[choose("example", name, files)].read_text(encoding="utf-8"), end="")


@app.command()
def cells(as_json: evaluator.AsJson = False) -> None:
    """List the cells that the installed members make."""
    from praxis_vla.cell import all_cells

    rows = [
        {"name": cell.name}
        | {a: getattr(getattr(cell, a), "name", "none") for a in ("objective", "codec", "backbone")}
        for cell in all_cells()
    ]
    if as_json:
        terminal.print_json(rows)
    else:
        terminal.print_table(list(rows[0]), [list(row.values()) for row in rows])


@app.command()
def check(study: Study, as_json: evaluator.AsJson = False) -> None:
    """Say what a study changes, forces and holds fixed. Loads no model."""
    from praxis_vla.study.data_checks import check_data
    from praxis_vla.study.explain import describe_resolution, explain, resolution
    from praxis_vla.study.plan import read_plan

    plan = read_plan(study)
    notes, unchecked = check_data(plan)
    notes += [
        f"{name} is no folder here: `run` gets it from the Hub, and checks it."
        for name in unchecked
    ]
    explained: dict[str, Any] = explain(plan) | {"resolution": resolution(plan), "notes": notes}
    if as_json:
        terminal.print_json(explained)
        return
    show = phrases.setting
    print(f"{explained['name']}: {explained['question']}")
    sections = {
        f"Cells (seeds {show(plan.seeds)})": [cell["name"] for cell in explained["cells"]],
        "Changed": [f"{path}: {show(values)}" for path, values in explained["changed"].items()],
        "Forced": [
            f"{f['b']} against {f['a']}: {f['what']}: {show(f['from'])} → {show(f['to'])}"
            for f in explained["forced"]
        ],
        "Held fixed": [f"{path}: {show(value)}" for path, value in explained["fixed"].items()],
    }
    extra = {
        "Resolution": list(map(describe_resolution, explained["resolution"])),
        "Baselines": [f"{name}: {each.policy}" for name, each in plan.baselines.items()],
        "Skipped": [f"{s['point']}: {s['reason']}" for s in plan.skipped],
        "Notes": notes,
    }
    for title, lines in (sections | {k: v for k, v in extra.items() if v}).items():
        print(f"\n{title}", *(lines or ["nothing"]), sep="\n  ")


@app.command()
def run(
    study: Study,
    out: Out,
    smoke: Smoke = False,
    on: On = "local",
    devices: Devices = 1,
    shard: Shard = False,
    jobs: Jobs = None,
    cores: Cores = None,
    slurm: Slurm = None,
) -> None:
    """Collect, train, evaluate, compare and report."""
    results = _run_study(locals(), evaluate=True)
    reused = sum(stage["reused"] for stage in results["stages"])
    print(f"Stages: {len(results['stages']) - reused} computed, {reused} reused.")
    for entry in results["evals"]:
        _print_results(results, entry)
    if smoke:
        print("Smoke test: these figures show that the study is wired, and nothing else.")
    elif len(results["seeds"]) == 1 and results["comparisons"]:
        print("With one seed, a verdict is about these checkpoints and not about the method.")
    print(f"Report: {out / 'report.html'}")
    _exit_if_failed(results)


def _print_results(results: dict[str, Any], entry: str) -> None:
    scores = [(cell["name"], cell["evals"][entry]) for cell in results["cells"]]
    scores += [(f"{b['name']} (baseline)", b["evals"][entry]) for b in results["baselines"]]
    terminal.print_table(
        [f"cell, on {entry}", "solved", "success", "95% interval"],
        [
            (
                name,
                f"{s['successes']}/{s['episodes']}",
                phrases.percent(s["success_rate"]),
                phrases.interval(s["ci95"]),
            )
            for name, s in scores
        ],
    )
    against = {
        "comparisons": "against",
        "baseline_comparisons": "against a baseline (not one axis)",
    }
    for key, title in against.items():
        if comparisons := [each for each in results[key] if each["eval"] == entry]:
            terminal.print_table(
                ["cell", title, "difference (95% interval)", "verdict"],
                [(c["b"], c["a"], phrases.effect(c), phrases.verdict(c)) for c in comparisons],
            )


def _exit_if_failed(results: dict[str, Any]) -> None:
    if failed := [c for c in results["cells"] + results.get("baselines", []) if c["error"]]:
        lines = [f"{cell['name']}, {cell['error']}" for cell in failed]
        print("The study is incomplete. These failed:", *lines, sep="\n  ", file=sys.stderr)
        raise typer.Exit(terminal.INCOMPLETE)


@app.command()
def train(
    study: Study,
    out: Out,
    smoke: Smoke = False,
    on: On = "local",
    devices: Devices = 1,
    shard: Shard = False,
    jobs: Jobs = None,
    cores: Cores = None,
    slurm: Slurm = None,
) -> None:
    """Only train a study's cells. `run` on the same folder goes on from there."""
    results = _run_study(locals(), evaluate=False)
    for cell in results["cells"]:
        for log in cell["training"]:
            print(out / "cells" / cell["name"] / f"seed-{log['seed']}" / "checkpoint")
    _exit_if_failed(results)


@app.command()
def collect(
    benchmark: evaluator.BenchmarkName,
    out: Annotated[Path, Option(help="A new folder for the dataset.")],
    tasks: evaluator.Tasks = None,
    episodes: Annotated[int, Option(help="Successful demonstrations for each task.")] = 20,
    seed: Annotated[int, Option(help="Chooses the episodes.")] = 0,
    protocol: evaluator.ProtocolName = None,
    set_: evaluator.Overrides = None,
    workers: evaluator.Workers = None,
    video: Annotated[bool, Option("--video", help="Store video, not lossless images.")] = False,
) -> None:
    """Record a benchmark's expert as a LeRobot dataset."""
    given = {
        **locals(),
        "tasks": evaluator.split_tasks(tasks),
        "settings": evaluator.split_settings(set_),
    }
    from praxis_vla.collect import collect as record
    from praxis_vla.data.config import CollectConfig
    from praxis_vla.settings import parse

    record(
        parse(CollectConfig, {k: v for k, v in given.items() if k in CollectConfig.model_fields}),
        out,
    )
    print(f"Dataset: {out}")


@app.command("import")
def import_(
    kind: Annotated[str, Argument(help="The format: robotwin.")],
    folders: Annotated[list[Path], Argument(help="Searched for data/episodeN.hdf5.")],
    out: Annotated[Path, Option(help="A new folder for the dataset.")],
    actions: Annotated[str, Option(help="qpos or ee.")] = "qpos",
    video: Annotated[bool, Option(help="Store video, or lossless images.")] = True,
) -> None:
    """Convert a benchmark's own demonstrations into a LeRobot dataset."""
    from praxis_contracts.errors import choose
    from praxis_eval.benchmark import Benchmark
    from praxis_vla.data.robotwin import import_robotwin

    name, actions = choose("format", kind, ["robotwin"]), choose("action", actions, ["qpos", "ee"])
    driver = Benchmark(name, None, {"actions": actions}).driver
    import_robotwin(folders, out, driver.contract(driver.default_tasks()[0]), video=video)
    print(f"Dataset: {out}")


@app.command()
def codec(
    source: Annotated[str, Argument(help="A LeRobot dataset, or a study file for its own codecs.")],
    out: Annotated[Path, Option(help="Where the fitted codecs and the plot go.")],
    codecs: Annotated[str | None, Option(help="As bin,oat. By default all.")] = None,
    horizon: Annotated[int | None, Option(min=1, max=1024, help="By default 32.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Training steps of learned codecs.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    validation: Annotated[float | None, Option(help="Episodes held out; by default 0.1.")] = None,
) -> None:
    """Fit codecs on a dataset, and plot their error against their tokens."""
    from praxis_vla.study.codec_survey import choose_work, survey

    rows = survey(*choose_work(source, codecs, horizon, steps, validation), out, seed)
    terminal.print_table(
        ["codec", "tokens", "held-out MSE", "codebook used", "random sequences that decode"],
        [
            (
                row["name"],
                f"{e['tokens']:.3g}",
                f"{e['mse']:.3g}",
                *(phrases.percent(row[k]) for k in ("codebook_use", "random_decodes")),
            )
            for row in rows
            for e in row["errors"]
        ],
    )
    print(f"Report: {out / 'codecs.html'}")


@app.command()
def interpret(
    folders: Annotated[list[Path], Argument(help="A study's folder, or runs with activations.")],
    out: Annotated[Path | None, Option(help="By default `interpret` in the first folder.")] = None,
    features: Annotated[int | None, Option(help="Of each autoencoder; by default 1024.")] = None,
    active: Annotated[int | None, Option(help="The k of TopK; by default 16.")] = None,
    epochs: Annotated[int | None, Option(help="By default 40.")] = None,
    horizon: Annotated[int | None, Option(help="Queries to look ahead; by default 4.")] = None,
    seeds: Annotated[int | None, Option(help="Autoencoders for a stream; by default 2.")] = None,
    export: Annotated[Path | None, Option(help="Write a CSV file of features to label.")] = None,
    labels: Annotated[str | None, Option(help="That file, with your labels.")] = None,
) -> None:
    """Find sparse features in recorded activations, and test them against controls."""
    given = locals().copy()
    from praxis_vla.interpret.config import InterpretConfig
    from praxis_vla.settings import parse
    from praxis_vla.study import feature_report

    settings = {k: given[k] for k in InterpretConfig.model_fields if given[k] is not None}
    config, out = parse(InterpretConfig, settings), out or folders[0] / "interpret"
    shown = feature_report.interpret(feature_report.find_runs(folders), config, out, export)
    table = shown["panels"].tables["features"]
    terminal.print_table(table.header, [list(map(phrases.number, row)) for row in table.rows])
    print("The evidence is associative" + (", and the labels are weak." if not labels else "."))
    print(f"Report: {out / 'features.html'}")


@app.command()
def export(
    source: Annotated[str, Argument(help="A checkpoint's or a codec's folder.")],
    to: Annotated[str, Argument(help="A new folder, or hf://OWNER/NAME to upload it.")],
    run: Annotated[list[Path] | None, Option(help="For its card; by default the study's.")] = None,
    public: Annotated[bool, Option("--public", help="Make a new Hub repository public.")] = False,
) -> None:
    """Copy or upload a cell or a codec, with a card. LeRobot's commands take such a cell too."""
    from praxis_vla.study.export import export as write

    print(f"Exported: {write(source, to, run, public=public)}")


@app.command()
def serve(
    checkpoint: Annotated[str, Argument(help="A cell's checkpoint folder, or hf://OWNER/NAME.")],
    bind: evaluator.Bind = DEFAULT_ADDRESS,
    batch_size: evaluator.ServerBatch = 64,
    keys: evaluator.Keys = None,
) -> None:
    """Serve a trained cell over ZeroMQ."""
    evaluator.serve(f"cell:{checkpoint}", bind, batch_size, keys)


def main() -> None:
    terminal.run_app(app)

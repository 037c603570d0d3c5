"""The `praxis-eval` command. Each command imports what it needs, so that help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from praxis_contracts import PraxisError
from praxis_contracts.errors import require
from praxis_contracts.transport import DEFAULT_ADDRESS, make_keys
from praxis_eval import terminal
from praxis_eval.report import phrases

app = terminal.new_app("Evaluate robot policies on simulated benchmarks.")

BenchmarkName = Annotated[str, Argument(help="A name from `list`, or gym:ID.")]
POLICY_HELP = (
    "expert, random, module:name, file.py:name, tcp://…, ipc://…, a checkpoint's folder, "
    "hf://OWNER/NAME, lerobot:PATH or openpi:ws://…"
)
Keys = Annotated[Path | None, Option(help="Folder of CURVE keys; required beyond loopback.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Tasks = Annotated[list[str] | None, Option(help="Tasks or groups, as A,B.")]
Workers = Annotated[int | None, Option(help="Simulator processes; default one a core.")]
ProtocolName = Annotated[str | None, Option(help="A named set of settings.")]
Overrides = Annotated[list[str] | None, Option("--set", help="Override one: NAME=VALUE.")]
Bind = Annotated[str, Option(help="tcp://HOST:PORT or ipc://PATH.")]
ServerBatch = Annotated[int, Option(min=1, help="Most episodes merged into one call.")]


def split_tasks(tasks: list[str] | None) -> list[str]:
    names = [name.strip() for text in tasks or () for name in text.split(",") if name.strip()]
    if tasks and not names:
        raise PraxisError("--tasks is empty. Name tasks, or leave it out for the usual set.")
    return names


def split_settings(pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or () if "=" not in pair]:
        raise PraxisError(f"{wrong[0]!r} has no value. Write it as NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs or ())


@app.command("list")
def list_(benchmark: Annotated[str | None, Argument(help="List its tasks.")] = None) -> None:
    """List the benchmarks, or one benchmark's tasks and settings."""
    from praxis_eval.benchmark import Benchmark
    from praxis_eval.drivers import DRIVERS

    if benchmark:
        chosen = Benchmark(benchmark)
        tasks = chosen.driver.tasks().items()
        rows = [(task, group or "", chosen.driver.max_steps(task)) for task, group in tasks]
        terminal.print_table(["task", "group", "step limit"], rows)
        for name in chosen.driver.protocols:
            settings = Benchmark(benchmark, name).describe_protocol()["settings"]
            print(f"Protocol {name}: {phrases.setting(settings)}")
        return
    lines = []
    for name in DRIVERS.names():
        try:
            kind = DRIVERS.load(name)
            about = sys.modules[kind.__module__].__doc__ or ""
            label = name + ":ID" * kind.takes_argument
            lines.append((label, ", ".join(kind.protocols), about.partition("\n")[0]))
        except PraxisError as error:
            lines.append((name, "", str(error)))
    terminal.print_table(["benchmark", "protocols", "about"], lines)


@app.command()
def doctor(benchmark: Annotated[str | None, Argument(help="By default all.")] = None) -> None:
    """Check renderer, assets and versions, and name each fix."""
    from praxis_eval.doctor import examine, installed_benchmarks

    findings = [examine(name) for name in ([benchmark] if benchmark else installed_benchmarks())]
    for finding in findings:
        print(f"{finding.benchmark}: {finding.state}. {finding.detail}")
    acceptable = ("ready",) if benchmark else ("ready", "not set up")
    raise typer.Exit(int(any(finding.state not in acceptable for finding in findings)))


@app.command()
def setup(
    benchmark: BenchmarkName,
    protocol: ProtocolName = None,
    source: Annotated[Path | None, Option(help="Your own checkout of the benchmark.")] = None,
    isolated: Annotated[bool, Option(help="Build an environment even if this one fits.")] = False,
) -> None:
    """Get a benchmark's assets, and build its own environment if its pins are not met here."""
    from praxis_eval.doctor import set_up

    finding = set_up(benchmark, protocol, source, isolated=isolated)
    print(f"{finding.benchmark}: {finding.state}. {finding.detail}")
    raise typer.Exit(int(finding.state != "ready"))


@app.command()
def run(
    benchmark: BenchmarkName,
    policy: Annotated[str, Option(help=POLICY_HELP)],
    out: Annotated[Path | None, Option(help="The run's folder. The same command resumes.")] = None,
    tasks: Tasks = None,
    episodes: Annotated[int | None, Option(help="For each task.")] = None,
    seed: Annotated[int, Option(help="Chooses the episodes.")] = 0,
    workers: Workers = None,
    execute: Annotated[int | None, Option(help="Steps played from a chunk; default all.")] = None,
    max_steps: Annotated[int | None, Option(help="Override the step limit.")] = None,
    protocol: ProtocolName = None,
    set_: Overrides = None,
    timeout: Annotated[float, Option(help="Seconds for one step or one policy call.")] = 60.0,
    batch_size: Annotated[int | None, Option(help="Most episodes in one policy call.")] = None,
    clip: Annotated[bool, Option("--clip", help="Clip and count out-of-bounds actions.")] = False,
    keys: Keys = None,
    on: Annotated[str, Option(help="Where simulators run: local, ray or ray:HOST:PORT.")] = "local",
) -> None:
    """Run a policy on a benchmark."""
    from praxis_eval.config import EvalConfig, parse_settings
    from praxis_eval.evaluation import evaluate

    given = {**locals(), "tasks": split_tasks(tasks), "settings": split_settings(set_)}
    config = parse_settings(EvalConfig, {k: given[k] for k in EvalConfig.model_fields}, "option")
    finished = evaluate(benchmark, policy, config)
    results = finished.results
    groups = results["per_group"] if len(results["per_group"]) > 1 else {}
    terminal.print_table(
        ["task", "solved", "success", "95% interval", "errors"],
        [
            (
                name,
                f"{row['successes']}/{row['episodes']}",
                phrases.percent(row["success_rate"]),
                phrases.interval(row["ci95"]),
                row["errors"],
            )
            for name, row in [
                *results["per_task"].items(),
                *groups.items(),
                ("all", results["overall"]),
            ]
        ],
    )
    print(f"Report: {finished.folder / 'report.html'}")
    if not finished.complete:
        print("The run is incomplete. The same command retries its errors.", file=sys.stderr)
        raise typer.Exit(terminal.INCOMPLETE)


@app.command()
def serve(
    policy: Annotated[str, Argument(help=POLICY_HELP.removeprefix("expert, "))],
    bind: Bind = DEFAULT_ADDRESS,
    batch_size: ServerBatch = 64,
    keys: Keys = None,
) -> None:
    """Serve a policy over ZeroMQ."""
    import praxis_contracts
    from praxis_contracts.transport import private_address
    from praxis_eval.config import EvalConfig
    from praxis_eval.policies import open_policy

    private_address(bind, bind=True, encrypted=keys is not None)  # Before a slow model loads.
    with open_policy(policy, EvalConfig()) as (actor, identity):
        if actor is None or isinstance(actor, praxis_contracts.RemotePolicy):
            raise PraxisError(f"{policy} cannot be served. Pass it to `run --policy` itself.")
        praxis_contracts.serve(actor, bind, keys=keys, batch_size=batch_size, identity=identity)


@app.command("serve-vla-eval")
def serve_vla_eval(
    policy: Annotated[str, Argument(help="A checkpoint, or any policy with a `spec`.")],
    bind: Annotated[str, Option(help="A loopback address.")] = "ws://127.0.0.1:8000",
    camera: Annotated[list[str] | None, Option(help="The policy's NAME=the benchmark's.")] = None,
    execute: Annotated[int | None, Option(min=1, help="Steps played from a chunk.")] = None,
) -> None:
    """Serve a policy to vla-eval's benchmarks."""
    require("vla_eval", "praxis-eval", "vla-eval")
    from praxis_eval.adapters import vla_eval
    from praxis_eval.config import EvalConfig
    from praxis_eval.policies import open_policy

    with open_policy(policy, EvalConfig()) as (actor, _):
        if actor is None:
            raise PraxisError("an expert runs inside our own simulators, and cannot be served.")
        vla_eval.serve(actor, bind, split_settings(camera), execute)


@app.command("keys")
def keys_(folder: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Make the CURVE keys that serving beyond loopback requires."""
    make_keys(folder)
    print(f"Copy {folder} to both machines, and pass it to `serve` and `run` with --keys.")


@app.command()
def compare(
    run_a: Path,
    run_b: Path,
    axis: Annotated[list[str] | None, Option(help="An intended difference of conditions.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two runs on their paired episodes: B minus A."""
    from praxis_eval import comparison

    result = comparison.compare(run_a, run_b, axis or ())
    if as_json:
        terminal.print_json(result)
        return
    print(f"{run_b} against {run_a}: {phrases.verdict(result)}")
    p_value = phrases.p_value(result["p_value"])
    print(f"{phrases.effect(result)} on {result['pairs']} pairs; p-value {p_value}")
    for name, (before, after) in result["changes"].items():
        print(f"Changed {name}: {phrases.setting(before)} → {phrases.setting(after)}")
    terminal.print_table(
        ["metric", "A", "B", "B - A", "95% from", "to", "pairs"],
        [
            [name, *map(phrases.number, (m["a"], m["b"], m["difference"], *m["ci95"], m["pairs"]))]
            for name, m in result["metrics"].items()
            if m["ci95"]
        ],
    )


@app.command()
def diagnose(run: Path, as_json: AsJson = False) -> None:
    """Measure how a run's policy behaves: smoothness, progress, stages and cost."""
    from praxis_eval.diagnostics import behavior

    found = behavior.diagnose(run)
    if as_json:
        terminal.print_json(found)
        return
    columns = {"all": found["overall"], **found["per_outcome"]}
    terminal.print_table(
        ["metric", *columns, "episodes used"],
        [
            [name, *(phrases.number(column[name]) or "-" for column in columns.values()), used]
            for name, used in found["episodes_used"]["overall"].items()
        ],
    )
    print(f"Failures, by the furthest stage reached: {phrases.setting(found['failures_reach'])}")
    if not found["complete"]:
        print("The run is incomplete, so these are of its scored episodes alone.")


@app.command()
def report(
    runs: Annotated[list[Path], Argument(help="Later runs are compared with the first.")],
    out: Annotated[Path | None, Option(help="By default report.html in the first run.")] = None,
    videos: Annotated[int, Option(min=0, help="Episodes to film side by side.")] = 4,
) -> None:
    """Write one page that works offline, and its tables and plots to `exports` beside it."""
    from praxis_eval.records import Run
    from praxis_eval.report.runs import write_run_report

    path = out or runs[0] / "report.html"
    write_run_report([Run(folder) for folder in runs], path, videos)
    print(f"Report: {path}")


@app.command()
def replay(
    run: Path,
    episode_id: Annotated[str, Argument(help="An id from episodes.jsonl.")],
    out: Annotated[Path | None, Option(help="By default in the run's videos folder.")] = None,
) -> None:
    """Film a recorded episode, and verify that it ends as recorded."""
    from praxis_contracts.storage import atomic
    from praxis_eval.records import Run
    from praxis_eval.replay import replay as film

    stored = Run(run)
    ((_, video),) = film(stored, [episode_id])
    record = stored.episodes[episode_id]
    print(f"Verified: {record['status']} after {record['steps']} steps, as recorded.")
    if not video:
        print("This environment draws no pictures, so there is no video.")
        return
    path = out or run / "videos" / f"{record['task'].replace('/', '-')}-{record['index']}.mp4"
    with atomic(path) as temporary:
        temporary.write_bytes(video)
    print(f"Video: {path}")


def main() -> None:
    terminal.run_app(app)

"""Run a policy on a benchmark, into a folder that can be resumed."""

import contextlib
import logging
import re
import time
import uuid
from pathlib import Path
from typing import Any

from praxis_contracts import ContractError, Policy, RemotePolicy
from praxis_contracts.loading import CodeIdentity
from praxis_contracts.policy import prepare
from praxis_contracts.progress import track
from praxis_contracts.validation import check_policy, spec_of
from praxis_eval.benchmark import Benchmark
from praxis_eval.config import EvalConfig
from praxis_eval.engine.rollout import Playback
from praxis_eval.engine.scheduler import Engine, default_workers
from praxis_eval.policies import open_policy
from praxis_eval.records import Run, begin_run, exclusive
from praxis_eval.report.runs import write_run_report
from praxis_eval.resuming import require_same_policy
from praxis_eval.search import accepted_episodes

logger = logging.getLogger(__name__)


def evaluate(benchmark: str, policy: Policy | str | Path, config: EvalConfig | None = None) -> Run:
    """Play every episode that the folder has not scored yet. Check `complete` on the result."""
    config = config or EvalConfig()
    bench = Benchmark(benchmark, config.protocol, config.settings)
    tasks = bench.select(config.tasks)
    count = config.episodes or bench.driver.episodes
    plan = bench.plan(tasks, count, config.seed)
    folder = config.out or _new_folder(bench.name)
    workers = min(config.workers or default_workers(config.on), len(plan))

    with contextlib.ExitStack() as stack:
        stack.enter_context(exclusive(folder))
        engine = stack.enter_context(Engine(bench, tasks, workers, config.timeout, config.on))
        actor, identity = stack.enter_context(open_policy(policy, config))
        if actor is None:
            bench.require_expert(tasks)
        spec = spec_of(actor)
        check_policy(spec, engine.contract)
        if spec.execute and config.execute not in (None, spec.execute):
            raise ContractError(
                f"this policy requires execute {spec.execute}, not {config.execute}. Unset it."
            )
        prepare(actor)
        if isinstance(actor, RemotePolicy):
            actor.open(engine.contract, config.batch_size)
        execute = config.execute or spec.execute
        playback = Playback(execute, config.max_steps, config.batch_size, config.clip)
        info = _describe(bench, engine, playback)
        if bench.driver.screens:
            plan = accepted_episodes(engine, bench, tasks, count, config.seed)
            for episode in plan:
                info["tasks"][episode.task].setdefault("seeds", []).append(episode.seed)
        run = begin_run(
            folder, {"policy": identity, "episodes": count, "seed": config.seed, **info}
        )
        scored = {record["id"] for record in run.scored()}
        if scored:
            if isinstance(identity, CodeIdentity):
                kept = [episode for episode in plan if episode.id in scored]
                require_same_policy(run, kept, engine, actor, playback)
            logger.info("Keeping the %d episodes in %s.", len(scored), folder)
        stack.callback(write_run_report, [run], folder / "report.html")
        stack.callback(run.save_results)
        run.save_results()

        remaining = [episode for episode in plan if episode.id not in scored]
        outcomes = stack.enter_context(contextlib.closing(engine.play(remaining, actor, playback)))
        for outcome in track(outcomes, f"Playing {bench.name}", len(plan), len(scored)):
            run.add(outcome)
            if outcome.error:
                logger.error("%s", outcome.error)
    return run


def _describe(bench: Benchmark, engine: Engine, playback: Playback) -> dict[str, Any]:
    found, groups = engine.describe(), bench.driver.tasks()
    protocol = bench.describe_protocol()
    limits = {task: playback.max_steps or limit for task, limit in found["max_steps"].items()}
    if limits != found["max_steps"]:
        protocol["overrides"]["max_steps"] = playback.max_steps
    if playback.clip:
        protocol["overrides"]["clip"] = True
    return {
        "benchmark": bench.name,
        "protocol": protocol,
        "execute": playback.execute,
        "batch_size": playback.batch_size,
        "contract": found["contract"],
        "versions": found["versions"],
        "renderer": found["renderer"],
        "tasks": {
            task: {
                "group": groups[task],
                "max_steps": limit,
                "instruction": found["instructions"][task],
            }
            for task, limit in limits.items()
        },
    }


def _new_folder(benchmark: str) -> Path:
    name = re.sub(r"\W+", "-", benchmark)
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}")

"""Whether a benchmark can run here, and making it so."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from praxis_contracts import PraxisError
from praxis_eval.benchmark import Benchmark
from praxis_eval.checkouts import require_writable_home
from praxis_eval.drivers import DRIVERS
from praxis_eval.engine.hosts import LocalHost
from praxis_eval.engine.scheduler import Engine
from praxis_eval.report.phrases import setting
from praxis_eval.runtimes import build_runtime, find_runtime, unmet


@dataclass(frozen=True)
class Finding:
    benchmark: str
    state: str
    """`ready`, `not set up` or `broken`."""
    detail: str


def installed_benchmarks() -> list[str]:
    return [name for name in DRIVERS.names() if name != "gym"]


def examine(name: str, protocol: str | None = None) -> Finding:
    """Ask a real worker, so that the answer is the one that `run` would get."""
    try:
        benchmark = Benchmark(name, protocol)
        runtime = find_runtime(benchmark)
        tasks = benchmark.select([benchmark.driver.simplest_task()])[:1]
        with Engine(benchmark, tasks, workers=1) as engine:
            found = engine.describe()
    except PraxisError as error:
        state = "not set up" if "`praxis-eval setup" in str(error) else "broken"
        if protocol is None and _has_draft(name) and examine(name, "draft").state == "ready":
            return Finding(name, "ready", f"For --protocol draft alone: {error}")
        return Finding(name, state, str(error))
    facts = {**found["versions"], "renderer": found["renderer"], "python": runtime.python}
    return Finding(name, "ready", setting(facts))


def _has_draft(name: str) -> bool:
    try:
        return "draft" in Benchmark(name).driver.protocols
    except PraxisError:
        return False


def set_up(
    name: str, protocol: str | None = None, source: Path | None = None, *, isolated: bool = False
) -> Finding:
    benchmark = Benchmark(name, protocol)
    benchmark.driver.builds()  # It refuses what cannot be built here, before any download.
    require_writable_home()
    if (checkout := benchmark.driver.checkout) is not None:
        checkout.provide(source)
    elif source is not None:
        raise PraxisError(f"{benchmark.name} runs from packages, so leave --source out.")
    if isolated or unmet(benchmark.driver):
        build_runtime(benchmark)
    with contextlib.closing(LocalHost(benchmark)) as host:
        host.download()
    return examine(name, benchmark.protocol)

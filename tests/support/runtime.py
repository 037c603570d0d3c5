"""Run a stock loop in a benchmark's own environment."""

from helpers import REPOSITORY, command
from praxis_eval.benchmark import Benchmark
from praxis_eval.checkouts import home
from praxis_eval.runtimes import find_runtime

_SOURCES = [REPOSITORY / package / "src" for package in ("shared-contracts", "praxis-eval")]


def in_runtime(name, *arguments, env=()):
    environment = {"PYTHONPATH": ":".join(map(str, _SOURCES)), "PRAXIS_HOME": str(home())}
    return command(find_runtime(Benchmark(name)).python, *arguments, env=environment | dict(env))

import itertools

import pytest

from praxis_eval import EvalConfig, evaluate


@pytest.fixture
def play(tmp_path):
    """Evaluate on a toy environment, by default into a new folder."""
    folders = (tmp_path / f"run {n}" for n in itertools.count())

    def run(policy, env="Point-v0", **options):
        config = EvalConfig(**{"out": next(folders), "episodes": 4, "workers": 2} | options)
        return evaluate(f"gym:toy_envs:{env}", policy=policy, config=config)

    return run

"""Other environments: a simulator's own, and a policy's own. They are really built."""

import json
import subprocess

import pytest
from uv import find_uv_bin

from helpers import REPOSITORY, SUPPORT, assert_same_episodes, command, serving
from praxis_eval import EvalConfig, evaluate
from praxis_eval.runtimes import _python
from toy_policies import Homing

pytestmark = pytest.mark.sims


def test_conflicting_pins_get_a_runtime_that_run_then_uses_unasked(tmp_path):
    source = (REPOSITORY / "examples/praxis-example/praxis_example/reach.py").read_text()
    pinned = '\nclass Pinned(ReachDriver):\n    requirements = ("numpy==2.3.5",)\n'
    (tmp_path / "pinned.py").write_text(source + pinned)
    (info := tmp_path / "pinned-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: pinned\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[praxis_eval.drivers]\npinned = pinned:Pinned\n")
    env = {"PYTHONPATH": str(tmp_path), "PRAXIS_HOME": str(tmp_path / "my home")}
    run = (
        "praxis-eval",
        "run",
        "pinned",
        "--policy",
        "expert",
        "--episodes",
        2,
        "--out",
        tmp_path / "run",
    )
    refusal = command(*run, code=2, env=env)
    assert "numpy==2.3.5 (found 2." in refusal
    assert "praxis-eval setup pinned" in refusal
    assert "pinned: not set up" in command("praxis-eval", "doctor", env=env)
    assert "pinned: ready" in command("praxis-eval", "setup", "pinned", env=env)
    command(*run, env=env)
    versions = json.loads((tmp_path / "run/run.json").read_text())["versions"]
    assert versions["numpy"] == "2.3.5" and set(versions) == {"numpy", "driver"}


def test_a_policy_is_served_from_an_environment_with_only_the_contracts(tmp_path):
    uv, venv = find_uv_bin(), tmp_path / "venv"
    subprocess.run([uv, "venv", "-q", "--python", _python("3.10"), venv], check=True, cwd=tmp_path)
    install = [
        uv,
        "pip",
        "install",
        "-q",
        "--python",
        venv,
        REPOSITORY / "shared-contracts",
        "numpy<2",
    ]
    subprocess.run(install, check=True, cwd=tmp_path)

    def play(policy, name):
        return evaluate(
            "gym:toy_envs:Point-v0", policy, EvalConfig(out=tmp_path / name, episodes=4)
        )

    with serving(
        venv / "bin/python", "-m", "praxis_contracts", f"{SUPPORT}/toy_policies.py:Homing"
    ) as address:
        assert_same_episodes(play(Homing(), "local"), play(address, "remote"))

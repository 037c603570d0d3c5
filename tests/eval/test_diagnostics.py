import csv
import io
import json
import math

import numpy as np
import pytest
import scipy.stats

from helpers import command
from praxis_contracts import PolicySpec, episode_seed
from praxis_eval import EvalConfig, compare, diagnose, evaluate
from praxis_eval.diagnostics.metrics import NAMES, of_actions, of_scene
from praxis_eval.diagnostics.stages import phases
from praxis_eval.diagnostics.thresholds import Thresholds
from praxis_eval.report.tables import Table
from toy_policies import Scripted

STILL = [[0, 0, 0]] * 6
TRACE = {
    "actions": [[0, 0], [3, 4], [3, 4], [6, 8], [6, 8]],
    "query_steps": [0, 3],
    "chunks": np.zeros((2, 4, 2)),
    "latencies": [0.1, 0.3],
    "extras.server_seconds": [0.05, 0.15],
    "extras.peak_memory": [1e6, 3e6],
    "objects.target": [[0, 0, 0], [0, 0, 0], [0, 0, 0.3], [0.4, 0, 0.3], [0.4, 0, 0], [0.3, 0, 0]],
    "objects.hand": [[1, 0, 0], [0, 0, 0], [0, 0, 0.3], [0.4, 0, 0.3], [0.4, 0, 0], [0.3, 0, 0]],
    "objects.goal": [[0.4, 0, 0]] * 6,
    "objects.distractors": np.stack([STILL, [[0, y, 0] for y in (0, 2, 2, 2, 1, 1)]], axis=1),
}


def measure(trace, success, sigma, lines):
    trace = {name: np.asarray(values) for name, values in trace.items()}
    return of_actions(trace, success, sigma, lines) | of_scene(trace, success, lines)


def test_each_metric_equals_its_value_worked_by_hand():
    found = measure(TRACE, False, np.array([3.0, 4.0]), Thresholds(window=4, low_motion=3))
    root = math.sqrt(2)  # The scaled actions are 0, 1, 1, 2, 2 in both dimensions.
    assert found == pytest.approx(
        {
            "delta_l2": (5 + 0 + 5 + 0) / 4,
            "accel_l2": 5,
            "jerk_l2": 10,
            "action_l2": root * 6 / 5,
            "window_std": root * (math.sqrt(0.5) + 0.5) / 2,
            "boundary_jump": root,
            "boundary_jump_sqrt_h": root / 2,
            "boundary_ratio": 3,
            "low_motion_failure_pct": 100,
            "progress": 0.3,  # The distances are 0.4, 0.4, 0.5, 0.3, 0 and 0.1.
            "progress_auc": (0 - 0.1 + 0.1 + 0.4 + 0.3) / 5 / 0.4,
            "reversals": 2,
            "target_path": 1.1,
            "directness": 0.3 / 1.1,
            "wrong_motion": 0.5,
            "wrong_path": 1.5,
            "grasp_pct": 100,
            "lift_pct": 100,
            "transport_pct": 100,
            "place_pct": 0,
            "latency_p50_ms": 200,
            "latency_p95_ms": 290,
            "chunks_per_s": 5,
            "effective_hz": 12.5,
            "round_trip_ms": 200,
            "server_ms": 100,
            "peak_memory_mb": 3,
        }
    )
    assert set(found) == set(NAMES)
    arrays = {name: np.array(values) for name, values in TRACE.items()}
    assert phases(arrays, Thresholds()).tolist() == [0, 0, 2, 2, 3, 3]


def test_a_hand_that_is_its_own_target_grasps_and_lifts_nothing():
    found = of_scene(
        {name: np.array(TRACE[name.replace("hand", "target")]) for name in TRACE},
        False,
        Thresholds(),
    )
    assert found["transport_pct"] == 100
    assert not {"grasp_pct", "lift_pct"} & {k for k, v in found.items() if v is not None}


def test_what_a_trace_cannot_give_is_null_with_a_count(tmp_path):
    config = EvalConfig(out=tmp_path, episodes=3, max_steps=2)
    evaluate("gym:toy_envs:Point-v0", "random", config)
    found = json.loads(command("praxis-eval", "diagnose", tmp_path, "--json"))
    used = found["episodes_used"]["overall"]
    assert (used["delta_l2"], used["accel_l2"], used["progress"]) == (3, 0, 0)
    assert {name for name, value in found["overall"].items() if value is None} == {
        name for name in NAMES if not used[name]
    }
    assert "jerk_l2" in command("praxis-eval", "diagnose", tmp_path)


def test_an_expert_a_jittering_expert_and_a_frozen_policy_separate(tmp_path):
    def play(name, policy):
        tasks = ["pick-place-v3", "drawer-open-v3"]
        config = EvalConfig(
            out=tmp_path / name, tasks=tasks, episodes=3, max_steps=150, protocol="draft"
        )
        if policy != "expert":
            policy.spec = PolicySpec(cameras=())
        return evaluate("metaworld", policy, config)

    expert = play("expert", "expert")

    def jitter(seen, name):
        actions = expert.trace(name)["actions"]
        noise = np.random.default_rng([episode_seed(name), seen["step"]]).normal(0, 0.25, (5, 4))
        return np.clip(
            actions[np.minimum(seen["step"] + np.arange(5), len(actions) - 1)] + noise, -1, 1
        )

    jittering, frozen = (
        play("jitter", Scripted(jitter)),
        play("frozen", Scripted(lambda *_: np.zeros((5, 4)))),
    )
    good, shaky, still = map(diagnose, (expert, jittering, frozen))
    for name in ("delta_l2", "accel_l2", "jerk_l2"):
        assert still["overall"][name] == 0 < 2 * good["overall"][name] < shaky["overall"][name]
    assert [d["overall"]["low_motion_failure_pct"] for d in (good, shaky, still)] == [0, 0, 100]
    assert abs(still["overall"]["progress"]) < 0.01 < 0.1 < good["overall"]["progress"]
    stages = [f"{stage}_pct" for stage in ("grasp", "lift", "transport", "place")]
    grasp, lift, transport, place = (good["per_task"]["pick-place-v3"][name] for name in stages)
    assert grasp == transport == place == 100
    assert lift > 50  # A goal may lie so low that the puck is near it before it has risen 3 cm.
    assert [good["per_task"]["drawer-open-v3"][name] for name in stages] == [100, 0, 100, 100]
    assert still["failures_reach"]["nothing"] == 6
    assert list(still["per_outcome"]) == ["failure"]

    metrics = compare(expert, jittering)["metrics"]
    traces = [[run.trace(r["id"])["actions"] for r in run.scored()] for run in (expert, jittering)]
    sigma = np.concatenate(traces[0] + traces[1]).std(0)
    a, b = ([np.linalg.norm(x / sigma, axis=1).mean() for x in run] for run in traces)
    expected = scipy.stats.ttest_rel(b, a).confidence_interval()
    assert metrics["action_l2"]["ci95"] == pytest.approx(expected, rel=1e-3)
    assert metrics["jerk_l2"]["ci95"][0] > 0
    assert metrics["window_std"]["ci95"][0] > 0
    assert (metrics["wrong_path"]["difference"], metrics["wrong_path"]["pairs"]) == (None, 0)


def test_text_stays_text_in_csv_and_latex():
    names = ['=HYPERLINK("x")', "-1+2", "@a", "\t=1", 'a,"b"\nc']
    table = Table(["task", "+rate"], [[name, -0.5] for name in names])
    header, *rows = csv.reader(io.StringIO(table.csv().decode("utf-8-sig")))
    assert header == ["task", "'+rate"]
    assert rows == [[f"'{name}", "-0.5"] for name in names[:4]] + [[names[4], "-0.5"]]
    latex = Table(["task"], [[r"[a]\input{x} 5% & $_^~#<"]]).latex().decode()
    assert (
        r"{[}a]\textbackslash{}input\{x\} 5\% \& \$\_"
        r"\textasciicircum{}\textasciitilde{}\#\textless{} \\"
    ) in latex

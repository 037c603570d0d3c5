import json
import shutil
from collections import Counter

import numpy as np
import pytest

import toy_data
from helpers import assert_same_episodes, command, serving
from praxis_contracts import PraxisError
from praxis_eval import EvalConfig, Run, compare, evaluate
from praxis_vla.objectives.fm import FM
from praxis_vla.study import stages

OAT = {"name": "oat", "tokens": 2, "width": 8, "encoder_layers": 1, "decoder_layers": 1, "steps": 2}


def computed(results):
    return Counter(
        s["kind"] for s in results["stages"] if not s["reused"] and s["kind"] != "videos"
    )


def test_only_what_changed_is_computed(study, tmp_path):
    settings = {"cell": {"codec": OAT}, "seeds": [0, 1]}
    first = study(**settings, vary={"cell.codec": ["oat", "bin"]})
    assert computed(first) == {"features": 1, "normalization": 1, "codec": 3, "train": 4, "eval": 4}
    again = study(**settings, vary={"cell.codec": ["oat", "bin"]})
    assert all(stage["reused"] for stage in again["stages"])
    assert again["comparisons"] == first["comparisons"]
    settings["seeds"] = [0]
    assert computed(study(**settings, vary={"cell.codec": ["oat", "bin", "fast"]})) == {
        "codec": 1,
        "train": 1,
        "eval": 1,
    }
    inference = {"cell.codec.stop_after": [1], "eval.execute": [2]}
    assert computed(study(**settings, sweeps=inference)) == {"variant": 1, "eval": 2}
    stored = json.loads(
        (
            tmp_path / "out/cells/bar-oat-smolvlm+stop_after=1/seed-0/checkpoint/cell.json"
        ).read_text()
    )
    assert stored["cell"]["codec"]["stop_after"] == 1


def test_the_cache_follows_content_precision_and_code_and_not_paths(
    study, dataset, tmp_path, monkeypatch
):
    def stored(**changes):
        study(evaluate=False, **changes)
        return Counter(path.name.split("-")[0] for path in tmp_path.glob("out/cache/*-*"))

    once = stored()
    moved = shutil.copytree(dataset, tmp_path / "moved")
    assert stored(data={"dataset": str(moved)}) == once
    shutil.rmtree(moved)

    def darker(*at):
        return toy_data.numbered(*at) | {"observation.images.front": toy_data.FOUR_COLOURS // 2}

    toy_data.write(moved, darker, videos=["observation.images.counter"])
    assert (after := stored(data={"dataset": str(moved)})) - once == {"features": 1, "train": 1}
    assert (last := stored(train={"precision": "bf16"})) - after == {"features": 1, "train": 1}
    real = stages.code_fingerprint
    monkeypatch.setattr(
        stages, "code_fingerprint", lambda code: "edited" if code.__name__ == "Bin" else real(code)
    )
    assert stored() - last == {"codec": 1, "train": 1}


def test_results_agree_with_the_runs_and_text_stays_text(study, tmp_path):
    evals = [
        {
            "benchmark": "gym:toy_envs:Seen-v0",
            "name": name,
            "episodes": 12,
            "seed": seed,
            "workers": 1,
        }
        for seed, name in enumerate(["near", "far"])
    ]
    study(name="<script>x</script>", eval=evals, vary={"cell.objective": ["bar", "fm"]})
    results = json.loads((tmp_path / "out/results.json").read_text())
    for comparison, name in zip(results["comparisons"], ["near", "far"], strict=True):
        runs = [Run(tmp_path / "out/cells" / comparison[side] / "seed-0" / name) for side in "ab"]
        expected = compare(*runs)
        for key in ("difference", "p_value", "pairs"):
            assert comparison[key] == expected[key]
        for cell, run in zip(results["cells"], runs, strict=True):
            assert cell["evals"][name]["success_rate"] == run.results["overall"]["success_rate"]
    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page
    for part in (
        "Verdicts on far",
        "What that forced",
        "held fixed",
        "<video",
        "not about the method",
    ):
        assert part in page


def test_one_failed_cell_stops_no_other_and_the_same_command_finishes(study, tmp_path, monkeypatch):
    vary = {"cell.objective": ["fm", "bar"]}
    with monkeypatch.context() as patch:
        patch.setattr(FM, "losses", lambda *_: 1 / 0)
        results = study(vary=vary)
    assert [cell["success_rate"] is None for cell in results["cells"]] == [True, False]
    assert (results["complete"], results["comparisons"]) == (False, [])
    assert "This study is incomplete" in (tmp_path / "out/report.html").read_text()
    assert computed(finished := study(vary=vary)) == {"train": 1, "eval": 1}
    assert finished["complete"]


def test_a_used_folder_is_not_overwritten_by_another_study_or_a_smoke_test(study):
    study(evaluate=False)
    for change in ({"name": "other"}, {"smoke": True}):
        with pytest.raises(PraxisError, match="Use another --out"):
            study(**change)


def test_a_served_cell_plays_the_local_episodes(study, tmp_path):
    study(cell={"objective": "fm", "codec": "none"})
    folder = tmp_path / "out/cells/fm-smolvlm/seed-0"
    with serving("praxis-vla", "serve", folder / "checkpoint") as address:
        config = EvalConfig(
            out=tmp_path / "remote", episodes=2, max_steps=6, workers=2, batch_size=1
        )
        remote = evaluate("gym:toy_envs:Seen-v0", address, config)
    assert_same_episodes(local := Run(folder / "gym_toy_envs_Seen-v0"), remote)
    assert local.info["policy"] == remote.info["policy"]


def test_collect_writes_what_lerobot_reads_and_the_simulator_saw(tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    from praxis_eval.benchmark import Benchmark
    from praxis_eval.engine.rollout import Playback
    from praxis_eval.engine.scheduler import Engine

    collect = (
        "praxis-vla",
        "collect",
        "metaworld",
        "--tasks",
        "reach-v3",
        "--episodes",
        2,
        "--protocol",
        "draft",
        "--out",
        tmp_path / "d",
    )
    command(*collect)
    assert "not empty" in command(*collect, code=2)
    stored = LeRobotDataset("local/collected", tmp_path / "d", episodes=[1], video_backend="pyav")
    benchmark = Benchmark("metaworld", "draft")
    with Engine(benchmark, ["reach-v3"], 1) as engine:
        (played,) = engine.play(
            [benchmark.episode("reach-v3", 1, 0, collect=True)], None, Playback(film_every=1)
        )
    assert len(stored) == played.steps
    for step in (0, played.steps - 1):
        frame = stored[step]
        assert frame["task"] == played.instruction
        np.testing.assert_array_equal(frame["action"], played.trace["actions"][step])
        np.testing.assert_array_equal(frame["observation.state"], played.trace["states"][step])
        picture = (frame["observation.images.corner2"] * 255).round().permute(1, 2, 0)
        np.testing.assert_array_equal(picture, played.frames[step]["corner2"])

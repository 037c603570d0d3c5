"""All 39 cells, from one grid study."""

import json

import numpy as np

from cells import BACKBONES, CODECS, write_study
from praxis_contracts import ActionSpec
from praxis_vla import load_policy, run_study
from praxis_vla.deployment import deploy
from praxis_vla.policy import CellPolicy
from praxis_vla.train.loop import Trainer
from toy_data import FOUR_COLOURS


def act(policy):
    images = {f"observation.images.{name}": FOUR_COLOURS for name in ("front", "counter")}
    seen = {"task": "go", "observation.state": np.ones(2, np.float32), **images}
    policy.reset(["e"])
    return policy.act([seen], action_spec=ActionSpec([2]), episode_ids=["e"])


def test_every_cell_trains_loads_the_same_and_acts_through_the_evaluator(
    dataset, tmp_path, monkeypatch
):
    before_saving, train = {}, Trainer.run

    def train_and_act(self, **notes):
        train(self, **notes)
        before_saving[self.model.cell.name] = act(
            CellPolicy(deploy(self.model, self.model.hardware))
        )

    monkeypatch.setattr(Trainer, "run", train_and_act)
    grid = {"cell.objective": ["bar", "fm", "ki"], "cell.codec": CODECS, "cell.backbone": BACKBONES}
    changes = {"cell": {"backbone": "smolvlm"}, "train": {"precision": "auto"}, "vary": grid}
    run_study(write_study(tmp_path / "grid.yaml", dataset, **changes), tmp_path / "out", smoke=True)

    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["complete"] and results["smoke"]
    assert [cell["episodes"] for cell in results["cells"]] == [1] * 39
    assert len(before_saving) == 39
    for name, expected in before_saving.items():
        policy = load_policy(tmp_path / "out/cells" / name / "seed-0/checkpoint")
        assert policy.identity.startswith("smoke:")
        np.testing.assert_array_equal(act(policy), expected, err_msg=name)
    page, count = (tmp_path / "out/report.html").read_text(), len(results["comparisons"])
    assert "Smoke test" in page
    assert f"{count} not resolved." in page and f"All {count} comparisons" in page

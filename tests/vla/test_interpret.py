import csv
import json

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LinearRegression

from helpers import served
from praxis_contracts import PraxisError
from praxis_eval import EvalConfig, evaluate
from praxis_vla.interpret.config import InterpretConfig
from praxis_vla.interpret.labels import LABELS, classify, read_labels
from praxis_vla.interpret.metrics import feature_metrics, phase_shares
from praxis_vla.interpret.probes import outcome_probes
from praxis_vla.interpret.recording import Recorded
from praxis_vla.interpret.sae import SAE, agreement
from praxis_vla.interpret.stream import Stream
from praxis_vla.study.feature_report import find_runs, interpret

SMALL = InterpretConfig(features=16, active=3)


def stream(values, lengths, actions=None, tasks=None):
    tasks = np.zeros(len(lengths)) if tasks is None else tasks
    actions = np.zeros((len(values), 1)) if actions is None else actions
    return Stream(
        values, values, np.cumsum([0, *lengths]), tasks, actions, np.arange(len(values)) % 5 - 1
    )


def test_the_autoencoder_recovers_a_planted_dictionary():
    torch.manual_seed(0)
    planted = torch.randn(96, 64)
    planted = torch.nn.functional.normalize(planted - planted.mean(1, keepdim=True))
    which = torch.rand(8000, 96).argsort(1)[:, :4]
    x = 50 * ((0.5 + torch.rand(8000, 4, 1)) * planted[which]).sum(1) + 30 * torch.randn(64)
    model = SAE(64, 128, 4)
    model.fit(x[:7000], epochs=40)
    assert agreement(planted, model.decoder).mean() > 0.9
    assert model.nmse(x[7000:]) < 0.3
    assert np.diff(model.encode(x).indptr).max() == 4
    torch.testing.assert_close(model.decoder.norm(dim=1), torch.ones(128))


@pytest.mark.parametrize("seed", range(3))
def test_feature_metrics_equal_plain_loops(seed):
    generator, lengths = np.random.default_rng(seed), [6, 1, 9, 4, 7, 5, 8]
    z = generator.random((40, 6)) * (generator.random((40, 6)) < [0.8, 0.5, 0.3, 0.2, 0.3, 0])
    latents, decoder, actions = (generator.normal(size=size) for size in ((40, 5), (6, 5), (40, 3)))
    given = stream(latents, lengths, actions)
    found = feature_metrics(sparse.csr_array(z), decoder, given, horizon=2)
    episode = np.repeat(range(7), lengths)
    for j in range(5):
        fired = [z[episode == e, j] for e in range(7) if z[episode == e, j].any()]
        runs = [[len(r) for r in "".join("x" if v else " " for v in f).split()] for f in fired]
        later = [
            [t for t in range(40 - h) if z[t, j] and episode[t] == episode[t + h]] for h in (1, 2)
        ]
        cosine = latents @ decoder[j] / np.linalg.norm(latents, axis=1) / np.linalg.norm(decoder[j])
        guess, mean = np.zeros((2, 40, 3))
        for test in (episode % 5 == fold for fold in range(5)):
            guess[test] = (
                LinearRegression().fit(z[~test, j, None], actions[~test]).predict(z[test, j, None])
            )
            mean[test] = actions[~test].mean(0)
        expected = {
            "coverage": len(fired) / 7,
            "onsets": np.mean([len(r) for r in runs]),
            "run_length": np.mean([np.mean(r) / len(f) for r, f in zip(runs, fired, strict=True)]),
            "magnitude": np.mean([f.max() for f in fired]),
            "fcs": np.mean(
                [
                    np.average(cosine[np.add(t, h)], weights=z[t, j])
                    for h, t in enumerate(later, 1)
                    if t
                ]
            ),
            "hs": np.mean([np.mean(z[np.add(t, h), j] > 0) for h, t in enumerate(later, 1) if t]),
            "ap": 1 - np.square(actions - guess).sum() / np.square(actions - mean).sum(),
        }
        assert {name: found[name][j] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert found["coverage"][5] == 0
    assert np.isnan([found[name][5] for name in found if name != "coverage"]).all()
    mass = [z[given.phases == phase, 0].sum() for phase in range(4)]
    np.testing.assert_allclose(phase_shares(sparse.csr_array(z), given)[0], mass / np.sum(mass))


def test_only_planted_predictive_features_stand_out_from_the_controls():
    """Ten fire before their direction appears. The others go with the present, with the time in
    the episode, with one whole episode, or with nothing."""
    generator, episodes, length = np.random.default_rng(0), 60, 30
    decoder, z = generator.normal(size=(50, 96)), np.zeros((episodes, length, 50))
    z[..., :30] = generator.random((episodes, length, 30)) < 0.04
    z[:, 3 + 2 * np.arange(10), 30 + np.arange(10)] = z[
        :, 4 + 2 * np.arange(10), 30 + np.arange(10)
    ] = 1
    z[np.arange(10), :, 40 + np.arange(10)] = 1
    shown = z.copy()
    shown[..., :10] = np.roll(z[..., :10], 1, axis=1) + np.roll(z[..., :10], 2, axis=1)
    shown[..., 20:30] = 0
    latents = (shown @ decoder + generator.normal(size=(episodes, length, 96))).reshape(-1, 96)
    codes = sparse.csr_array(z.reshape(-1, 50))
    found = feature_metrics(codes, decoder, stream(latents, [length] * episodes), horizon=2)
    assert found["z"][:10].min() > 5
    assert found["z"][10:].max() < 3


def test_probes_find_an_outcome_that_only_predictive_features_carry():
    generator = np.random.default_rng(0)
    success = generator.integers(2, size=80).astype(float)
    z = generator.random((80, 3)) + np.outer(success, [0, 0, 2])
    given = stream(z, [1] * 80, tasks=np.arange(80) % 4)
    metrics = dict.fromkeys(("fcs", "hs", "ap"), np.zeros(3))
    outcomes = {"success": success, "none": np.full(80, np.nan)}
    found = outcome_probes(sparse.csr_array(z), given, metrics, np.arange(3), outcomes)
    assert found["success"]["all"] > 0.95 > 0.7 > found["success"]["without_predictive"]
    assert found["none"]["all"] is None


def test_labels_use_one_scaler_for_all_cells():
    typical = np.array([0.5, 1, 0.2, 1, 0, 0.5, 0.1])
    far_sighted = typical + np.array([0, 0, 0.5, 0, 0.5, 0, np.nan])
    dead = np.array([0, *[np.nan] * 6])
    metrics = {"a": np.array([typical] * 9 + [dead]), "b": np.array([far_sighted])}
    labels = classify(metrics, "libero", {})
    assert (labels["a"].tolist(), labels["b"].tolist()) == ([1] * 9 + [-1], [2])


def test_a_study_is_interpreted_and_labels_go_out_and_come_back(study, tmp_path):
    settings = {"eval": {"episodes": 6, "max_steps": 24, "execute": 2}, "interpret": SMALL.dump()}
    study(**settings, vary={"cell.objective": ["bar", "fm"]})
    assert "associative" in (tmp_path / "out/report.html").read_text()
    out, sheet, runs = (
        tmp_path / "out/interpret",
        tmp_path / "sheet.csv",
        find_runs([tmp_path / "out"]),
    )
    first = json.loads((out / "features.json").read_text())
    assert [s["stream"] for s in first["streams"]] == ["current", "action"] * 2
    assert interpret(runs, SMALL, out, sheet)["results"]["streams"] == first["streams"]
    with pytest.raises(PraxisError, match="may hold your labels"):
        interpret(runs, SMALL, out, sheet)
    rows = list(csv.DictReader(sheet.open(encoding="utf-8-sig")))
    assert " at step " in rows[0]["strongest"]
    rows.sort(key=lambda row: float(row["magnitude"]))
    for number, row in enumerate(rows):
        row["label"] = LABELS[3 * number // len(rows)].upper()
    with sheet.open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    assert not interpret(runs, SMALL.replace(labels=str(sheet)), out)["results"]["weak_labels"]
    model = {
        (r["sae"], r["feature"]): r["model_label"]
        for r in csv.DictReader((out / "features.csv").open())
    }
    assert np.mean([model[r["sae"], r["feature"]] == r["label"].lower() for r in rows]) > 0.7
    with pytest.raises(PraxisError, match=r"line 2: there is no feature .* have changed"):
        read_labels(sheet, {"sae-other": 16})


@pytest.mark.parametrize("delimiter", ",;\t")
def test_labels_are_read_as_spreadsheets_save_them(tmp_path, delimiter):
    lines = ["SAE,Feature,Label", "s,0.0,Memorized", "s,1,reactive", "s,2E+00,predictive", "s,3,"]
    text = "\r\n".join(lines).replace(",", delimiter)
    (file := tmp_path / "labels.csv").write_text(text, encoding="utf-8-sig", newline="")
    assert read_labels(file, {"s": 4}) == {("s", 0): 0, ("s", 1): 1, ("s", 2): 2}
    file.write_text(text.replace("2E+00", "2.000"), encoding="utf-8", newline="")
    with pytest.raises(PraxisError, match=r"line 4: .* not a plain whole number"):
        read_labels(file, {"s": 4000})


class Linear:
    def __init__(self):
        self.network = torch.nn.Sequential(
            torch.nn.Linear(2, 8), torch.nn.Linear(8, 2), torch.nn.Tanh()
        )

    def reset(self, episode_ids):
        pass

    @torch.no_grad()
    def act(self, observations, **unused):
        return self.network(
            torch.tensor(np.stack([o["observation.state"] for o in observations]))
        ).numpy()


def test_any_torch_policys_modules_are_recorded_over_the_wire(tmp_path):
    policy = Linear()
    with served(Recorded(policy, policy.network, {"hidden": "0"})) as server:
        run = evaluate(
            "gym:toy_envs:Point-v0", server.address, EvalConfig(out=tmp_path / "run", episodes=3)
        )
    trace = run.trace(next(iter(run.episodes)))
    expected = policy.network[0](torch.tensor(trace["states"][:-1])).detach()
    np.testing.assert_allclose(trace["extras.stream.hidden"], expected, atol=1e-6)
    assert (
        interpret({"mine": run}, SMALL, tmp_path / "out")["results"]["streams"][0]["stream"]
        == "hidden"
    )
    plain = evaluate(
        "gym:toy_envs:Point-v0", "random", EvalConfig(out=tmp_path / "plain", episodes=1)
    )
    with pytest.raises(PraxisError, match="holds no activations"):
        interpret({"plain": plain}, SMALL, tmp_path / "out")

import itertools
import json

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from cells import BACKBONES, CONTRACT, noise, smooth_chunks, some_inputs, tiny_model, write_study
from helpers import assert_same_episodes, command, served
from praxis_contracts import ContractError, PolicySpec, PraxisError, RemotePolicy
from praxis_eval import EvalConfig, Run, evaluate
from praxis_vla import load_policy, run_study
from praxis_vla.data.store import RowStore
from praxis_vla.heads import compact_world_model
from praxis_vla.heads.mamba import Mamba
from praxis_vla.policy import CellPolicy

SMALL = {"width": 16, "layers": 1, "steps": 3, "batch_size": 4}
SMALL |= {"dino": {"model": "tiny", "image_size": 28, "grid": 2}}
SWITCHED = [
    {"name": "world-pilot"},
    {"name": "world-pilot", "latent_steering": False},
    {"name": "world-pilot", "action_steering": False},
    {"name": "behavior-vla"},
    {"name": "behavior-vla", "encoder": False},
    {"name": "behavior-vla", "decoder": False},
]


def headed(head, objective="fm", stirred=False):
    model = tiny_model(objective, "bin" if objective == "ki" else None, head=head)
    for parameter in model.head.parameters() if stirred else ():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return model


def observation(episode, query):
    generator = np.random.default_rng([episode, query])
    images = generator.integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    return {
        "task": f"task {episode}",
        "observation.state": generator.normal(size=3).astype(np.float32),
        "observation.images.a": images[0],
        "observation.images.b": images[1],
        "executed_actions": generator.normal(size=(8 * bool(query), 2)).astype(np.float32),
    }


def ask(policy, *moments):
    names = [f"episode {episode}" for episode, _ in moments]
    policy.reset([name for name, (_, query) in zip(names, moments, strict=True) if not query])
    seen = list(itertools.starmap(observation, moments))
    return policy.act(seen, action_spec=CONTRACT.action, episode_ids=names)


def test_both_heads_run_on_both_flow_objectives_and_every_backbone(dataset, tmp_path):
    grid = {"cell.objective": ["fm", "ki"], "cell.backbone": BACKBONES}
    grid["cell.head"] = ["world-pilot", "behavior-vla"]
    cell = {"objective": "ki", "backbone": "smolvlm"}
    file = write_study(
        tmp_path / "grid.yaml", dataset, cell=cell, train={"precision": "auto"}, vary=grid
    )
    results = run_study(file, tmp_path / "out", smoke=True)
    assert [(c["error"], c["episodes"]) for c in results["cells"]] == [(None, 1)] * 12
    assert [s["kind"] for s in results["stages"]].count("advice") == 2


@pytest.mark.parametrize("head", SWITCHED, ids=str)
def test_a_fresh_head_changes_no_action_and_a_trained_one_does(head):
    base = ask(CellPolicy(tiny_model("fm")), (0, 0), (1, 0))
    np.testing.assert_allclose(ask(CellPolicy(headed(head)), (0, 0), (1, 0)), base, atol=1e-5)
    assert np.abs(ask(CellPolicy(headed(head, stirred=True)), (0, 0), (1, 0)) - base).max() > 1e-3


@pytest.mark.parametrize("head", SWITCHED, ids=str)
def test_gradients_reach_the_head_and_nothing_frozen_or_insulated(head):
    model, inputs = headed(head, "ki", stirred=True).train(), some_inputs(["go"] * 8)
    inputs.notes = {"future": torch.randn(8, 8, 256), "trajectory": torch.randn(8, 5, 2)}
    inputs.notes |= {"phase": torch.randn(8, 16), "own": torch.arange(8)}
    losses = model(inputs, model.targets(smooth_chunks(8)), noise(8))
    sum(
        value for name, value in losses.items() if name not in ("loss", "token_loss")
    ).sum().backward()
    assert all(p.grad is not None and p.grad.any() for n, p in model.head.named_parameters())
    for part in filter(None, (model.backbone, model.advisor, model.eyes)):
        assert all(p.grad is None for p in part.parameters())
    assert not any(p.requires_grad for p in (model.advisor or model.codec).parameters())


def test_a_sample_never_retrieves_its_own_episode():
    model, inputs = headed("behavior-vla"), some_inputs(["go"] * 12)
    model.advisor.labels, inputs.notes = torch.arange(12), {"phase": torch.randn(12, 16)}
    nearest = model.predict(inputs, noise(12)).extras["retrieved_task"]
    inputs.notes["own"] = nearest
    assert (model.predict(inputs, noise(12)).extras["retrieved_task"] != nearest).all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_mamba_equals_transformers(device):
    torch.manual_seed(0)
    mamba, x = Mamba(16).to(device).eval(), torch.randn(2, 9, 16, device=device)
    torch.testing.assert_close(mamba(x)[0], mamba.mixer(x), atol=1e-5, rtol=1e-4)


@torch.no_grad()
def test_the_encoder_steps_as_it_scans_is_causal_and_each_step_costs_the_same():
    encoder = headed("behavior-vla").advisor
    given = [torch.randn(2, 30, *shape) for shape in ((2, 4, 16), (3,), (8, 2))]
    whole, state, steps, costs = encoder(*given)[0], None, [], []
    for t in range(30):
        with FlopCounterMode(display=False) as counter:
            phase, state = encoder(*(x[:, t : t + 1] for x in given), state)
        steps.append(phase)
        size = sum(part.numel() for block in state for stream in block for part in stream)
        costs.append((counter.get_total_flops(), size))
    torch.testing.assert_close(torch.cat(steps, 1), whole, atol=1e-4, rtol=0)
    assert len(set(costs)) == 1
    for changed in range(3):
        other = [x.clone() for x in given]
        other[changed][:, 20] += 1
        moved = (encoder(*other)[0] - whole).abs().amax((0, 2))
        assert not moved[:20].any()
        assert moved[20:23].all()


def test_interleaved_episodes_keep_their_own_prototype_and_phase():
    policy = CellPolicy(headed("behavior-vla", stirred=True))
    alone = {(e, q): ask(policy, (e, q))[0] for e in (0, 1) for q in range(3)}
    calls = [[(0, 0)], [(1, 0), (0, 1)], [(1, 1)], [(0, 2), (1, 2)]]
    with served(policy) as server, RemotePolicy(server.address, CONTRACT) as remote:
        for each in (policy, remote):
            found = {0: set(), 1: set()}
            for moments in calls:
                np.testing.assert_allclose(
                    ask(each, *moments), [alone[m] for m in moments], atol=1e-4
                )
                for (episode, _), task in zip(
                    moments, each.extras()["retrieved_task"], strict=True
                ):
                    found[episode].add(task)
            assert [len(tasks) for tasks in found.values()] == [1, 1]
    ask(policy, (0, 0))
    assert np.abs(ask(policy, (0, 2))[0] - alone[0, 2]).max() > 1e-3  # The history matters.
    with pytest.raises(ContractError, match="every 8 steps"):
        policy.act([observation(0, 0)], action_spec=CONTRACT.action, episode_ids=["episode 0"])


def test_the_phases_of_training_are_those_of_a_rollout(study, tmp_path):
    from praxis_vla.data.config import DataConfig
    from praxis_vla.data.corpus import Corpus

    cell = {"objective": "fm", "codec": "none", "head": {"name": "behavior-vla", **SMALL}}
    study(cell=cell, eval={"execute": 2}, evaluate=False)
    data = DataConfig(dataset=json.loads((tmp_path / "study.yaml").read_text())["data"]["dataset"])
    corpus = Corpus(data, data.dataset)
    policy = load_policy(tmp_path / "out/cells/fm-smolvlm-behavior-vla/seed-0/checkpoint")
    assert (policy.spec.execute, len(policy.model.advisor.bank)) == (2, 3)
    (advice,) = tmp_path.glob("out/cache/advice-*")
    rows = np.arange(corpus.bounds[1] + 1, corpus.bounds[2], 2)
    pictures = list(corpus.pictures())
    policy.reset(["e"])
    for row, cached in zip(rows, RowStore(advice).read(rows)[0], strict=True):
        seen = {"task": "go", "observation.state": corpus.states[row]}
        seen |= {"executed_actions": corpus.actions[max(row - 2, rows[0]) : row]}
        seen |= zip(
            (f"observation.images.{c}" for c in corpus.contract.cameras), pictures[row], strict=True
        )
        policy.act([seen], action_spec=corpus.contract.action, episode_ids=["e"])
        np.testing.assert_allclose(policy.extras()["stream.future"][0], cached, atol=5e-3)


def test_an_episodes_priors_come_from_a_model_that_never_saw_it(study, monkeypatch, tmp_path):
    kind, seen, used = compact_world_model.CompactWorldModel, {}, []
    train, notes = kind._train, kind._notes

    def noting_train(self, network, lessons, rows):
        seen[network] = set(lessons.corpus.episode_of[rows].tolist())
        return train(self, network, lessons, rows)

    def noting_notes(self, network, *given):
        used.append(network)
        return notes(self, network, *given)

    monkeypatch.setattr(kind, "_train", noting_train)
    monkeypatch.setattr(kind, "_notes", noting_notes)
    cell = {"objective": "fm", "codec": "none", "head": {"name": "world-pilot", **SMALL}}
    results = study(cell=cell, vary={"cell.head.latent_steering": [True, False]}, evaluate=False)
    assert [episode in seen[network] for episode, network in enumerate(used)] == [False] * 4
    assert sorted(map(len, seen.values())) == [2, 2, 2, 3]  # Both cells share them.
    assert results["cells"][0]["training"][0]["quality"]["world model: action error"] > 0


class Dreamer:
    identity, spec, future = "dreamer", PolicySpec(cameras=["front"], action_dim=2), np.nan

    def reset(self, episode_ids):
        pass

    def act(self, observations, **unused):
        states = np.stack([seen["observation.state"] for seen in observations])
        self.future = np.tile(states[:, None], (1, 3, 3))
        return np.tile(states[:, None] / 100, (1, 7, 1))

    def extras(self):
        return {"future": self.future}


def test_a_served_world_model_is_cached_for_training_and_asked_in_rollouts(study, tmp_path):
    with served(dreamer := Dreamer()) as server:
        head = {"name": "world-pilot", "world_model": server.address, "future_width": 6}
        cell = {"objective": "fm", "codec": "none", "head": head}
        assert study(cell=cell)["complete"]
        view = tmp_path / "out/cells/fm-smolvlm-world-pilot/seed-0"
        run = Run(next(path for path in view.iterdir() if path.name != "checkpoint"))
        trace = run.trace(next(iter(run.episodes)))
        np.testing.assert_allclose(
            trace["extras.stream.future"][:, :2], trace["states"][trace["query_steps"]]
        )
        with served(load_policy(view / "checkpoint")) as outer:
            config = EvalConfig(out=tmp_path / "far", episodes=2, max_steps=6, batch_size=1)
            assert_same_episodes(run, evaluate("gym:toy_envs:Seen-v0", outer.address, config))
        (failed,) = study("narrow", cell=cell | {"head": head | {"future_width": 5}})["cells"]
        assert "Set the head's `future_width`" in failed["error"]
    dreamer.spec = PolicySpec(action_dim=7)
    with served(dreamer) as server, pytest.raises(PraxisError, match="its action size is 7"):
        study("other", cell=cell | {"head": head | {"world_model": server.address}})


def test_check_says_what_a_head_forces_and_refuses_what_cannot_work(dataset, tmp_path):
    cell, heads = {"objective": "fm", "codec": "none"}, ["none", "world-pilot", "behavior-vla"]
    file = write_study(tmp_path / "study.yaml", dataset, cell=cell, vary={"cell.head": heads})
    forced = json.loads(command("praxis-vla", "check", file, "--json"))["forced"]
    for head in heads[1:]:
        own = {each["what"] for each in forced if each["b"] == f"fm-smolvlm-{head}"}
        assert own == {"stages for the head", "parameters of the head"}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"cell": {"head": "world-pilot"}}, "bar has none"),
        ({"cell": {"objective": "ki", "head": "world-pilot", "blind": True}}, "eyes of its own"),
        (
            {"cell": {"objective": "ki", "head": "behavior-vla"}, "data": {"stride": 3}},
            "divides it",
        ),
        (
            {"cell": {"objective": "ki", "head": {"name": "behavior-vla", "stride": 2}}},
            "that `execute`",
        ),
    ],
)
def test_impossible_heads_are_refused(study, changes, reason):
    with pytest.raises(PraxisError, match=reason):
        study(**changes)

import itertools

import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from cells import BACKBONES, CODECS, CONTRACT, noise, smooth_chunks, some_inputs, tiny_model
from praxis_vla import Cell
from praxis_vla.codecs import Properties
from praxis_vla.model import Inputs, Model
from praxis_vla.objectives import OBJECTIVES, Targets
from praxis_vla.objectives.conformance import check_objective
from praxis_vla.optimizer import Optimizer
from praxis_vla.settings import ImpossibleCell

SCHEDULES = ["token-wise", 4, "growing", "one-block", [1, 3, 3, 9]]


def bar(schedule, backbone="smolvlm", **settings):
    return tiny_model({"name": "bar", "schedule": schedule, **settings}, "bin", backbone)


@pytest.mark.parametrize("name", ["bar", "fm", "ki"])
def test_objectives_conform(name):
    check_objective(name)


@given(
    st.integers(1, 300), st.sampled_from(["token-wise", "growing", "one-block"]) | st.integers(1, 9)
)
def test_a_schedule_covers_the_tokens_or_is_refused(length, schedule):
    config = OBJECTIVES.parse({"name": "bar", "schedule": schedule})
    if isinstance(schedule, int) and length % schedule:
        with pytest.raises(ImpossibleCell):
            config.blocks(Properties(length, 9))
    else:
        blocks = config.blocks(Properties(length, 9))
        assert (sum(blocks), list(blocks)) == (length, sorted(blocks))


@pytest.mark.parametrize("schedule", SCHEDULES)
@torch.no_grad()
def test_a_block_sees_all_earlier_blocks_and_none_of_its_own_targets(schedule):
    model = bar(schedule)
    lane, prefix, tokens = (
        model.objective.tokens,
        model.prefix(some_inputs(["go"])),
        torch.arange(16)[None],
    )
    block = np.repeat(range(len(lane.blocks)), lane.blocks)
    before = lane.logits(model.backbone, prefix, tokens)[0]
    for position in range(16):
        other = tokens.index_fill(1, torch.tensor(position), 200)
        changed = (lane.logits(model.backbone, prefix, other)[0] != before).any(-1)[0]
        assert changed.tolist() == (block > block[position]).tolist()


@pytest.mark.parametrize(("schedule", "backbone"), list(itertools.product(SCHEDULES, BACKBONES)))
@torch.no_grad()
def test_cached_decoding_equals_uncached(schedule, backbone):
    model = bar(schedule, backbone)
    lane, prefix = model.objective.tokens, model.prefix(some_inputs())
    lane.slots.mul_(10)  # So that the slots differ in their answers.
    tokens, *_ = lane.generate(model.backbone, prefix, model.codec, noise())
    assert tokens.equal(lane.logits(model.backbone, prefix, tokens)[0].argmax(-1))
    assert len(tokens.unique()) > 4


@pytest.mark.parametrize("backbone", BACKBONES)
@torch.no_grad()
def test_every_action_id_survives(backbone):
    model = bar("one-block", backbone)
    for ids in torch.arange(256).view(-1, 1, 16):
        with model.objective.tokens.head.register_forward_hook(lambda *_, i=ids: torch.eye(256)[i]):
            assert model.codec.encode(model.predict(some_inputs(["go"]), noise(1)).chunks).equal(
                ids
            )


@torch.no_grad()
def test_sampling_follows_the_tempered_top_k_softmax():
    model, logits = bar("one-block", temperature=2.0, top_k=3), torch.arange(256.0)
    with model.objective.tokens.head.register_forward_hook(lambda m, a, out: logits.expand_as(out)):
        chunks = model.predict(some_inputs(["go"] * 100), noise(100)).chunks
    counts = model.codec.encode(chunks).flatten().bincount()
    assert counts[:-3].sum() == 0
    expected = scipy.special.softmax(np.arange(3) / 2) * 1600
    assert scipy.stats.chisquare(counts[-3:], expected).pvalue > 0.01


def test_an_untrained_fast_cell_always_gives_a_chunk_and_counts_the_masks_work():
    prediction = tiny_model("bar", "fast").predict(some_inputs(), noise())
    assert prediction.chunks.shape == (2, 8, 2)
    assert (prediction.extras["masked_tokens"] > 0).all()


@pytest.mark.parametrize("codec", ["oat", "boat"])
def test_stopping_early_decodes_a_prefix_of_the_same_tokens(codec):
    whole, short = (tiny_model("bar", {"name": codec, "stop_after": k}) for k in (None, 2))
    tokens, *_ = whole.objective.tokens.generate(
        whole.backbone, whole.prefix(some_inputs()), whole.codec, noise()
    )
    assert short.predict(some_inputs(), noise()).chunks.equal(whole.codec.decode(tokens[:, :2]))


@pytest.mark.parametrize("predicts", ["velocity", "action"])
def test_the_true_flow_has_no_loss_and_leads_to_the_action(predicts):
    model, chunks, times = tiny_model({"name": "fm", "predicts": predicts}), smooth_chunks(500), []

    def oracle(x, t, *context):
        times.append(t.flatten())
        return (x - chunks) / t if predicts == "velocity" else chunks

    model.objective.flow.output = torch.nn.Identity()
    model.objective.flow._hidden, inputs = oracle, some_inputs(["go"] * 500)
    assert model(inputs, Targets(chunks, None), noise(500))["loss"].max() < 1e-6
    assert (
        scipy.stats.kstest((times.pop() - 0.001) / 0.999, scipy.stats.beta(1.5, 1).cdf).pvalue
        > 0.01
    )
    torch.testing.assert_close(model.predict(inputs, noise(500)).chunks, chunks)
    assert [float(t[0]) for t in times] == pytest.approx(np.linspace(1, 0.1, 10))


@pytest.mark.parametrize("backbone", BACKBONES)
def test_ki_insulates_the_backbone_and_its_expert_ignores_action_tokens(backbone):
    model = tiny_model("ki", "bin", backbone)
    targets = model.targets(smooth_chunks(2))
    losses = model(some_inputs(), targets, noise())
    losses["flow_loss"].sum().backward()
    assert all(parameter.grad is None for parameter in model.backbone.parameters())
    losses["token_loss"].sum().backward()
    assert model.backbone.text.layers[0].mlp.up_proj.weight.grad.any()
    other = model(some_inputs(), Targets(targets.chunks, 255 - targets.tokens), noise())
    assert other["flow_loss"].equal(losses["flow_loss"])
    assert not other["token_loss"].equal(losses["token_loss"])


def test_kis_warm_start_holds_back_the_flow_loss():
    model = tiny_model({"name": "ki", "warm_start": 0.5, "flow_weight": 3}, "bin")
    early, late = (
        model(some_inputs(), model.targets(smooth_chunks(2), p), noise()) for p in (0.5, 0.6)
    )
    assert early["loss"].equal(early["token_loss"])
    torch.testing.assert_close(late["loss"], late["token_loss"] + 3 * late["flow_loss"])


def test_a_blind_cell_ignores_its_images():
    inputs, other = some_inputs(), some_inputs()
    other.images = [255 - camera for camera in other.images]
    for blind in (True, False):
        model = tiny_model("fm", blind=blind)
        assert (
            model.predict(inputs, noise()).chunks.equal(model.predict(other, noise()).chunks)
            == blind
        )


def test_broken_weights_are_not_decoded_into_actions():
    model = bar("token-wise")
    model.objective.tokens.head.weight.data[3] = torch.nan
    with pytest.raises(RuntimeError, match="not finite"):
        model.predict(some_inputs(), noise())


@pytest.mark.parametrize(
    ("objective", "codec"), [("fm", None), *itertools.product(["bar", "ki"], CODECS)]
)
def test_each_pairing_fits_answers_that_depend_on_image_and_instruction(objective, codec):
    torch.manual_seed(0)
    cell = Cell(objective, codec, horizon=8).smoke()
    if hasattr(cell.codec, "steps"):
        cell = cell.replace(codec=cell.codec.replace(steps=300, learning_rate=5e-3))
    corners = torch.tensor([[-1, -1], [-1, 1], [1, -1], [1, 1]])[:, None]
    model, chunks = Model(cell, CONTRACT), (smooth_chunks(4) + corners) / 2
    if codec:
        model.codec.requires_grad_(True).fit(chunks)
    images = torch.tensor([0, 0, 255, 255], dtype=torch.uint8).view(4, 1, 1, 1).expand(4, 32, 32, 3)
    inputs = Inputs(["up", "down"] * 2, torch.zeros(4, 3), [images] * 2)
    features, targets = (
        model.features(inputs).repeat(4, 1, 1, 1),
        model.targets(chunks.repeat(4, 1, 1)),
    )
    repeated = Inputs(inputs.instructions * 4, torch.zeros(16, 3), features=features)
    steps = 150 if objective == "bar" else 300
    optimizer = Optimizer(
        [([*model.backbone.parameters(), *model.objective.parameters()], 1e-2)], steps
    )
    for step in range(steps):
        model(repeated, targets, noise(16, step))["loss"].mean().backward()
        optimizer.update(step)
    error = (model.predict(inputs, noise(4)).chunks - chunks).square().mean((1, 2))
    # Whoever ignores the image or the instruction errs by a quarter of a distance between answers.
    assert error.max() < torch.pdist(chunks.flatten(1)).min() ** 2 / 16 / 4 / 2

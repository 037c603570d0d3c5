"""Each backbone against the stock transformers model, through the stock image processor."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from cells import BACKBONES
from praxis_contracts import PraxisError
from praxis_vla.backbones import BACKBONES as AXIS
from praxis_vla.backbones.conformance import check_backbone

REAL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
TEXT = "put the bowl on the plate, and then close the drawer"


def build(name, **settings):
    config = AXIS.parse({"name": name, **settings})
    config = config if "model" in settings else config.smoke().replace(**settings)
    return AXIS.load(name)(config, 3).eval()


def pictures(size):
    return np.random.default_rng(0).integers(256, size=(2, size, size, 3), dtype=np.uint8)


def ours(backbone, images):
    """Hidden states of all that stock also has, with the state's and two more positions."""
    features = backbone.encode_images(torch.from_numpy(images))[None]
    prefix = backbone.embed(features, [TEXT], torch.ones(1, 3))
    suffix = torch.randn(1, 2, backbone.width) * backbone.embedding_scale
    states = backbone(prefix, suffix, torch.arange(2))
    tail = torch.cat([prefix.embeddings[:, -1:], suffix], dim=1)
    return states, tail, features.shape[2]


def assert_equals_stock(backbone, stock, states, tail, ids, atol=2e-4, **inputs):
    ids = torch.tensor([[*ids, 5, 5, 5]])
    stock.set_attn_implementation("eager")

    def replace_tail(module, arguments, embeddings):
        return torch.cat([embeddings[:, :-3], tail], 1) if embeddings.ndim == 3 else embeddings

    with stock.get_input_embeddings().register_forward_hook(replace_tail):
        inputs = {key: value(ids) if callable(value) else value for key, value in inputs.items()}
        last = stock(input_ids=ids, **inputs).last_hidden_state
    found = torch.cat([backbone.text.norm(states.layers[-1]), states.suffix], dim=1)
    torch.testing.assert_close(found, last, atol=atol, rtol=1e-4)


@torch.no_grad()
def test_smolvlm_equals_stock_on_real_weights():
    backbone, images = build("smolvlm", model=REAL), pictures(512)[:1]
    states, tail, tokens = ours(backbone, images)
    stock = transformers.SmolVLMModel.from_pretrained(REAL, dtype=torch.float32)
    processor = transformers.AutoImageProcessor.from_pretrained(REAL)
    seen = processor([list(images)], do_resize=False, do_image_splitting=False, return_tensors="pt")
    words = transformers.AutoTokenizer.from_pretrained(REAL)(TEXT + "\n").input_ids
    ids = [stock.config.image_token_id] * tokens + words
    assert (tokens, backbone.depth) == (64, 30)
    # The values reach 20, and stock's own fp32 is 3e-4 from its fp64 on some processors.
    assert_equals_stock(backbone, stock, states, tail, ids, 2e-3, pixel_values=seen["pixel_values"])
    assert stock.config.image_token_id not in backbone.prompt("<image>")


def sharpen(model):
    """Fresh weights attend almost uniformly, which would hide a wrong position or mask."""
    for name, parameter in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight", "o_proj.weight")):
            parameter.mul_(30)


@torch.no_grad()
def test_qwen3_vl_equals_stock_with_two_cameras():
    backbone, images = build("qwen3-vl", image_size=96), pictures(96)
    sharpen(stock := backbone.model)
    states, tail, tokens = ours(backbone, images)
    half = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    seen = transformers.Qwen2VLImageProcessor(patch_size=16, do_resize=False, **half)(
        list(images), return_tensors="pt"
    )
    ids = [257, *[256] * tokens, 258] * 2 + list((TEXT + "\n").encode())
    assert_equals_stock(
        backbone, stock, states, tail, ids, **seen, mm_token_type_ids=lambda ids: (ids == 256).int()
    )


@torch.no_grad()
def test_paligemma2_equals_stock_beyond_its_sliding_window():
    backbone, images = build("paligemma2"), pictures(28)
    sharpen(stock := backbone.model)
    states, tail, tokens = ours(backbone, images)
    seen = transformers.SiglipImageProcessor(do_resize=False)(list(images), return_tensors="pt")
    ids = [256] * 2 * tokens + [2, *(TEXT + "\n").encode()]
    assert len(ids) > stock.config.text_config.sliding_window
    suffix = (torch.arange(len(ids) + 3) > len(ids)).long()[None]
    assert_equals_stock(backbone, stock, states, tail, ids, **seen, token_type_ids=suffix)


@pytest.mark.parametrize("name", BACKBONES)
def test_padding_stages_and_the_cache_conform(name):
    check_backbone(name)


@pytest.mark.parametrize("name", BACKBONES)
@torch.no_grad()
def test_a_token_changes_exactly_the_positions_that_may_see_it(name):
    backbone = build(name)
    features = backbone.encode_images(torch.from_numpy(pictures(64)))[None]
    prefix = backbone.embed(features, ["go"], torch.ones(1, 3))
    before = backbone(prefix).layers[0]
    prefix.embeddings[:, 5] += torch.randn(backbone.width)
    changed = (backbone(prefix).layers[0] != before).any(-1)[0]
    assert changed.tolist() == [i >= 5 or name == "paligemma2" for i in range(len(changed))]


@pytest.mark.parametrize("name", BACKBONES)
@torch.no_grad()
def test_a_folder_loads_strictly_and_only_as_it_was(name, tmp_path):
    from tokenizers import Tokenizer, models

    tiny = build(name)
    whole = transformers.AutoModelForImageTextToText.from_config(tiny.model.config)
    whole.model.load_state_dict(tiny.model.state_dict())
    whole.save_pretrained(tmp_path)  # As the published checkpoints are: with a text head.
    Tokenizer(models.WordLevel({"?": 0}, "?")).save(str(tmp_path / "tokenizer.json"))
    loaded = build(name, model=str(tmp_path), image_size=tiny.config.image_size, layers=1)
    assert loaded.depth == 1
    for key, value in loaded.model.state_dict().items():
        assert value.equal(tiny.model.state_dict()[key])

    source, weights = loaded.config.source(), load_file(tmp_path / "model.safetensors")
    del weights[next(key for key in weights if key.endswith("layers.0.mlp.up_proj.weight"))]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(PraxisError, match="lacks 1 weights"):
        type(loaded)(loaded.config, 3)
    with pytest.raises(PraxisError, match="not the one that this cell was trained on"):
        type(loaded)(loaded.config, 3, source)


def test_an_instruction_past_the_limit_is_refused_and_never_cut():
    backbone, features, state = build("smolvlm"), torch.zeros(1, 1, 4, 32), torch.zeros(1, 3)
    longest = "a" * (512 - len(backbone.prompt("")))
    lengths = [backbone.embed(features, [text], state).valid.sum() for text in ("", longest)]
    assert lengths[1] - lengths[0] == len(longest)
    with pytest.raises(PraxisError, match="has 513 tokens; the limit is 512"):
        backbone.embed(features, [longest + "a"], state)

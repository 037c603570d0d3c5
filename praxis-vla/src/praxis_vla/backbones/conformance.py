"""The check that a backbone's author calls: `check_backbone("my-backbone")`."""

from typing import Any

import torch

from praxis_contracts.conformance import checking, expect
from praxis_vla.backbones import BACKBONES, Backbone


@checking("backbone")
@torch.no_grad()
def check_backbone(backbone: str | dict[str, Any]) -> None:
    """Raise ContractError at the first broken promise. It runs at the member's smoke size."""
    config = BACKBONES.parse(backbone).smoke()

    def built(seed: int) -> Backbone:
        torch.manual_seed(seed)
        return BACKBONES.load(config.name)(config, 3, config.source()).eval()

    twin, model = built(1), built(0)
    images = torch.randint(256, (4, 40, 56, 3), dtype=torch.uint8)
    features = model.encode_images(images)
    expect(
        features.ndim == 3, f"its features have the shape {tuple(features.shape)}, not (N, T, any)"
    )
    _compare(features, model.encode_images(images), "an image's features are random")
    features = features.unflatten(0, (2, 2))
    _compare(features[0, 0], model.encode_images(images[:1])[0], "an image depends on its batch")
    if config.tune != "full":
        problem = "its vision tower depends on the seed, so its features cannot be cached"
        _compare(features[0], twin.encode_images(images[:2]), problem)
    given = features.shape[2]
    declared = config.facts().get("tokens for an image", given)
    expect(given == declared, f"it gives {given} tokens for an image and declares {declared}")
    texts, state = ["go", "a much longer instruction"], torch.randn(2, 3)
    suffix = torch.randn(2, 5, model.width) * model.embedding_scale
    stages = torch.tensor([0, 1, 1, 2, 2])
    prefix = model.embed(features, texts, state)
    whole = model(prefix, suffix, stages)
    fits = len(whole.layers) == model.depth and whole.suffix.shape == suffix.shape
    expect(fits, "its states do not match its `depth` and `width`")

    alone = model(model.embed(features[:1], texts[:1], state[:1]), suffix[:1], stages)
    _compare(whole.suffix[:1], alone.suffix, "padding changes a sample's output")
    _compare(whole.layers[-1], model(prefix).layers[-1], "the prefix sees the suffix")
    changed = suffix.clone()
    changed[:, 2] = changed[:, 2].flip(-1)
    moved = model(prefix, changed, stages).suffix
    _compare(whole.suffix[:, 0], moved[:, 0], "a stage sees a later one")
    _compare(whole.suffix[:, 1], moved[:, 1], "a stage does not see all of itself", same=False)
    first = model(prefix, suffix[:, :1], stages[:1], remember=True)
    blocks = [model.extend(first.memory, suffix[:, i : i + 2]) for i in (1, 3)]
    _compare(whole.suffix, torch.cat([first.suffix, *blocks], 1), "`extend` differs from one pass")
    for what, other in {
        "images": model.embed(features.flip(0), texts, state),
        "instruction": model.embed(features, texts[::-1], state),
        "state": model.embed(features, texts, -state),
    }.items():
        _compare(whole.suffix, model(other, suffix, stages).suffix, f"it ignores the {what}", False)


def _compare(a: torch.Tensor, b: torch.Tensor, problem: str, same: bool = True) -> None:
    close = torch.allclose(a, b, atol=1e-4 if same else 1e-6, rtol=1e-4 if same else 0)
    expect(close == same, problem)

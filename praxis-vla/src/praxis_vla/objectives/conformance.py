"""The check that an objective's author calls: `check_objective("my-objective")`."""

from typing import Any

import torch

from praxis_contracts.conformance import checking, expect
from praxis_vla.backbones import BACKBONES
from praxis_vla.codecs import CODECS
from praxis_vla.noise import Noise
from praxis_vla.objectives import OBJECTIVES, Targets

_HORIZON, _DIM = 4, 2


@checking("objective")
def check_objective(
    objective: str | dict[str, Any], codec: str = "bin", backbone: str = "smolvlm"
) -> None:
    """Raise ContractError at the first broken promise. It runs on a tiny backbone."""
    torch.manual_seed(0)
    config, base = OBJECTIVES.parse(objective).smoke(), BACKBONES.parse(backbone).smoke()
    model = BACKBONES.load(base.name)(base, 1, base.source())
    chunks, language = torch.rand(2, _HORIZON, _DIM) * 2 - 1, None
    if config.needs_codec:
        language = CODECS.load(codec)(CODECS.parse(codec).smoke(), _HORIZON, _DIM)
        language.fit(chunks)
    properties = language.properties if language else None
    config.facts(properties, base)
    made = OBJECTIVES.load(config.name)(config, model, properties, _HORIZON, _DIM)
    own = set(made.parameters())
    expect(not own & set(model.parameters()), "it keeps the backbone as a module")
    features = model.encode_images(torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8))[:, None]

    def run(rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        prefix = model.embed(features[:rows], ["go", "go far away"][:rows], torch.zeros(rows, 1))
        targets = Targets(chunks[:rows], language.encode(chunks[:rows]) if language else None)
        keys = [(row,) for row in range(rows)]
        loss = made.train().losses(model, prefix, targets, Noise(keys))["loss"]
        with torch.no_grad():
            return loss, made.eval().predict(model, prefix, language, Noise(keys)).chunks

    loss, predicted = run(2)
    expect(loss.shape == (2,) and bool(loss.isfinite().all()), "give a finite loss for each row")
    expect(predicted.shape == chunks.shape, f"it predicts the shape {tuple(predicted.shape)}")
    loss.sum().backward()
    expect(any(p.grad is not None for p in own), "its loss does not reach its parameters")
    for together, alone in zip((loss, predicted), run(1), strict=True):
        expect(
            torch.allclose(together[:1], alone, atol=1e-4),
            "a row depends on its batch or on a global generator; draw from `noise`",
        )

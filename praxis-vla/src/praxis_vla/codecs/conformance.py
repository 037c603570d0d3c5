"""The check that a codec's author calls: `check_codec("my-codec")`."""

from typing import Any

import torch
from safetensors.torch import load, save

from praxis_contracts.conformance import checking, expect
from praxis_vla.codecs import CODECS, PAD, Codec


@checking("codec")
def check_codec(codec: str | dict[str, Any], horizon: int = 16, dim: int = 3) -> None:
    """Raise ContractError at the first broken promise. It runs at the member's smoke size."""
    config = CODECS.parse(codec).smoke()
    kind = CODECS.load(config.name)
    walk = torch.randn(200 + horizon, dim, generator=torch.Generator().manual_seed(0)).cumsum(0)
    chunks = torch.tanh(walk / 5).unfold(0, horizon, 1).mT.contiguous()

    def fitted(seed: int) -> Codec:
        torch.manual_seed(seed)
        made = kind(config, horizon, dim)
        made.fit(chunks)
        return made.eval()

    first, second = fitted(0), fitted(0 if kind.seeded else 1)
    with torch.no_grad():
        tokens, declared = first.encode(chunks), first.properties
        expect(torch.equal(tokens, second.encode(chunks)), "its fit is random; set `seeded`")
        real = tokens[tokens != PAD] if not declared.total else tokens
        expect(
            tokens.dtype == torch.long and 0 <= real.min() <= real.max() < declared.vocabulary,
            "its tokens must be int64 within the declared vocabulary",
        )
        fits = (
            tokens.shape[1] == declared.tokens
            if declared.total
            else tokens.shape[1] <= declared.tokens
        )
        expect(fits, f"it gives {tokens.shape[1]} tokens and declares {declared.tokens}")
        decoded = first.decode(tokens)
        expect(
            decoded.shape == chunks.shape,
            f"it decodes to the shape {tuple(decoded.shape)}, and not {tuple(chunks.shape)}",
        )
        if not kind.seeded:  # Two steps of training teach a learned codec nothing.
            error = (decoded - chunks).square().mean()
            expect(error < chunks.var(0).mean(), "it decodes a chunk no better than their mean")
        alone = first.decode(first.encode(chunks[:1]))
        expect(torch.allclose(alone, decoded[:1], atol=1e-4), "a chunk depends on its batch")
        loaded = kind(config, horizon, dim).eval()
        loaded.load_state_dict(
            load(save({k: v.contiguous() for k, v in first.state_dict().items()}))
        )
        same = torch.equal(loaded.encode(chunks), tokens) and loaded.decode(tokens).equal(decoded)
        expect(same, "it differs after saving and loading; keep all it learns in `state_dict`")
        drawn = random_sequences(first, 16)
        for length in (*declared.prefixes, drawn.shape[1]):
            finite = first.decode(drawn[:, :length]).isfinite().all()
            expect(bool(finite), f"{length} allowed tokens decode to values that are not finite")


def random_sequences(codec: Codec, count: int) -> torch.Tensor:
    """Uniform among the tokens that the codec allows at each step."""
    tokens = torch.zeros(count, 0, dtype=torch.long)
    for _ in range(codec.properties.tokens):
        scores = torch.rand(count, codec.properties.vocabulary)
        if (allowed := codec.allowed(tokens)) is None:
            allowed = torch.ones_like(scores, dtype=torch.bool)
        chosen = torch.where(allowed.any(1), (scores + allowed).argmax(1), PAD)
        tokens = torch.cat([tokens, chosen[:, None]], dim=1)
    return tokens

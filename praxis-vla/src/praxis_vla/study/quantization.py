"""How far rounding a cell's weights moves its actions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from praxis_vla.data.batches import load_inputs
from praxis_vla.data.corpus import Corpus
from praxis_vla.data.store import RowStore
from praxis_vla.noise import Noise
from praxis_vla.policy import load_policy
from praxis_vla.sampling import spaced

_FRAMES, _BATCH = 256, 16


@torch.inference_mode()
def action_error(checkpoint: Path, corpus: Corpus, folders: Sequence[Path]) -> dict[str, float]:
    """In normalized units, with the same noise. Without held-out episodes, on the others."""
    stores, chunks = list(map(RowStore, folders)), []
    rows = corpus.pictured[corpus.held_out[corpus.episode_of[corpus.pictured]]]
    rows = rows if len(rows) else corpus.pictured
    rows = spaced(rows, _FRAMES)
    for changes in ({}, {"quantize": "none"}):
        model = load_policy(checkpoint, **changes).model
        device, own = model.hardware.device, []
        for batch in np.array_split(rows, -(-len(rows) // _BATCH)):
            noise = Noise([(row,) for row in batch], device)
            own.append(model.predict(load_inputs(corpus, stores, batch, device), noise).chunks)
        chunks.append(torch.cat(own))
    moved = (chunks[0] - chunks[1]).abs()
    return {
        "quantization: RMS change of an action": float(moved.square().mean().sqrt()),
        "quantization: largest change": float(moved.max()),
    }

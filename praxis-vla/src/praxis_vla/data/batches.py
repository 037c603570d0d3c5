"""Which samples come when, and how they reach the model."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from praxis_vla.data.corpus import Corpus
from praxis_vla.data.store import RowStore
from praxis_vla.model import Inputs
from praxis_vla.noise import Noise

_MOST_CHUNKS_FOR_A_FIT = 2**17
_RUN = 32


def batch_rows(corpus: Corpus, horizon: int, size: int, seed: int) -> Iterator[np.ndarray]:
    """Endless shuffled passes. They depend on the data and the seed, and on no member of a cell."""
    rows = corpus.starts(corpus.pictured, horizon)
    weights = [files.source.weight for files in corpus.files]
    pools, shares = [rows], np.ones(1)
    if None not in weights:
        ends = corpus.bounds[np.cumsum([len(files.recordings) for files in corpus.files])]
        pools = np.split(rows, np.searchsorted(rows, ends[:-1]))
        shares = np.array(weights, float) * [len(pool) > 0 for pool in pools]

    def passes(number: int) -> Iterator[int]:
        for epoch in itertools.count():
            yield from np.random.default_rng([seed, number, epoch]).permutation(pools[number])

    streams = [passes(number) for number in range(len(pools))]
    generator = np.random.default_rng(seed)
    while True:
        chosen = generator.choice(len(pools), size, p=shares / shares.sum())
        yield np.array([next(streams[number]) for number in chosen])


def fitting_chunks(corpus: Corpus, horizon: int, *, held_out: bool = False) -> Tensor:
    """Raw chunks in order of time, from every frame; of a large corpus, evenly spaced runs."""
    rows = corpus.starts(np.arange(len(corpus.actions)), horizon, held_out=held_out)
    every = -(-len(rows) // _MOST_CHUNKS_FOR_A_FIT) or 1
    return torch.from_numpy(corpus.chunks(rows[np.arange(len(rows)) // _RUN % every == 0], horizon))


def load_inputs(
    corpus: Corpus,
    stores: Sequence[RowStore],
    rows: np.ndarray,
    device: torch.device,
    augment: Noise | None = None,
) -> Inputs:
    instructions = [corpus.instructions[task] for task in corpus.tasks[rows]]
    inputs = Inputs(instructions, torch.from_numpy(corpus.states[rows]).to(device))
    for store in stores:
        read = store.read(np.searchsorted(corpus.pictured, rows), pinned=device.type == "cuda")
        parts = [part.to(device, non_blocking=True) for part in read]
        if store.kind == "features":
            (inputs.features,) = parts
        elif store.kind == "notes":
            inputs.notes |= zip(store.names, parts, strict=True)
        else:
            inputs.images = [augmented(part, augment) for part in parts] if augment else parts
    return inputs


def augmented(images: Tensor, noise: Noise) -> Tensor:
    """A crop to 90–100% of each side, and brightness, contrast and saturation within ±20%."""
    side, x, y, *colours = noise.uniform(6).unbind(1)
    side = 0.9 + 0.1 * side
    zero = torch.zeros_like(side)
    crop = [side, zero, (2 * x - 1) * (1 - side), zero, side, (2 * y - 1) * (1 - side)]
    pixels = images.permute(0, 3, 1, 2).float()
    grid = F.affine_grid(torch.stack(crop, 1).view(-1, 2, 3), list(pixels.shape), False)
    pixels = F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
    brightness, contrast, saturation = (0.8 + 0.4 * c[:, None, None, None] for c in colours)
    pixels = torch.lerp(pixels.mean(1, keepdim=True), pixels, saturation)
    pixels = torch.lerp(pixels.mean((1, 2, 3), keepdim=True), pixels, contrast) * brightness
    return pixels.round().clamp(0, 255).byte().permute(0, 2, 3, 1)

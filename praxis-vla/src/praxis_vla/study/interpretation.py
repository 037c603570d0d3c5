"""From runs to their sparse features: autoencoders, metrics, labels and probes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from scipy import sparse

from praxis_contracts import PraxisError
from praxis_contracts.fingerprints import code_fingerprint, files_fingerprint
from praxis_eval.records import Run
from praxis_vla.checkpoint import write_tensors
from praxis_vla.hardware import Hardware
from praxis_vla.interpret.config import InterpretConfig
from praxis_vla.interpret.labels import LABELS, classify, read_labels
from praxis_vla.interpret.metrics import NAMES, feature_metrics, phase_shares
from praxis_vla.interpret.probes import outcome_probes
from praxis_vla.interpret.sae import SAE, agreement
from praxis_vla.interpret.stream import Stream
from praxis_vla.study.cache import Cache
from praxis_vla.study.streams import Recording, read_streams

STANDS_OUT = 3.0
"""The z-score against every control."""
_HELD_OUT = 10  # Every tenth episode tests the autoencoder.
_WEIGHTS = "sae.safetensors"


@dataclass
class Features:
    """Of one stream of one run."""

    cell: str
    name: str
    sae: str
    """A hash of the autoencoder's weights, so that a label never lands on another's feature."""
    recording: Recording
    codes: sparse.csr_array
    metrics: dict[str, np.ndarray]
    nmse: float
    labels: np.ndarray = field(init=False)

    @property
    def stream(self) -> Stream:
        return self.recording.streams[self.name]

    def summary(self) -> dict[str, Any]:
        alive = self.labels >= 0

        def known(value: float) -> float | None:
            return None if np.isnan(value) else float(value)

        def median(name: str) -> float | None:
            values = self.metrics[name][alive & ~np.isnan(self.metrics[name])]
            return float(np.median(values)) if len(values) else None

        outcomes = self.recording.outcomes
        return {
            "cell": self.cell,
            "stream": self.name,
            "sae": self.sae,
            "queries": self.codes.shape[0],
            "features": len(alive),
            "dead": int((~alive).sum()),
            "nmse": known(self.nmse),
            "labels": {name: int((self.labels == i).sum()) for i, name in enumerate(LABELS)},
            "beyond_controls": int((self.metrics["z"] > STANDS_OUT).sum()),
            "medians": {name: median(name) for name in (*NAMES, "z", "agreement")},
            "probes": outcome_probes(self.codes, self.stream, self.metrics, self.labels, outcomes),
        }


def analyse(runs: Mapping[str, Run], config: InterpretConfig, cache: Cache) -> list[Features]:
    if len(benchmarks := {run.info["benchmark"] for run in runs.values()}) > 1:
        raise PraxisError("features are not comparable across benchmarks. Interpret them apart.")
    recordings = {cell: read_streams(run) for cell, run in runs.items()}
    found = [
        _features(cell, name, recording, config, cache)
        for cell, recording in recordings.items()
        for name in recording.streams
    ]
    sizes = {each.sae: config.features for each in found}
    given = read_labels(Path(config.labels), sizes) if config.labels else {}
    tables = {each.sae: np.column_stack([each.metrics[name] for name in NAMES]) for each in found}
    labels = classify(tables, benchmarks.pop(), given)
    for each in found:
        each.labels = labels[each.sae]
    return found


def _features(
    cell: str, name: str, recording: Recording, config: InterpretConfig, cache: Cache
) -> Features:
    stream, device = recording.streams[name], Hardware.find().device
    x = torch.from_numpy(stream.values).to(device)
    tested = torch.from_numpy(
        stream.episode % _HELD_OUT == min(_HELD_OUT, max(len(stream.tasks), 2)) - 1
    )
    content = hashlib.sha256(stream.values.tobytes() + stream.bounds.tobytes()).hexdigest()
    sizes = x.shape[1], config.features, config.active
    models, folders = [], []
    for seed in range(config.seeds):
        torch.manual_seed(seed)
        model = SAE(*sizes).to(device)

        def build(folder: Path, model: SAE = model) -> None:
            model.fit(x[~tested], config.epochs)
            write_tensors(folder / _WEIGHTS, model.state_dict())

        inputs = {"stream": content, "sae": [*sizes, config.epochs, seed, code_fingerprint(SAE)]}
        folders.append(cache.get("sae", inputs, build))
        model.load_state_dict(load_file(folders[-1] / _WEIGHTS))
        models.append(model.requires_grad_(False))
    first, *others = models
    codes = first.encode(x)
    metrics = feature_metrics(codes, first.decoder.cpu().numpy(), stream, config.horizon)
    metrics["agreement"] = np.mean([agreement(first.decoder, o.decoder) for o in others], axis=0)
    metrics["phases"] = phase_shares(codes, stream)
    sae = "sae-" + files_fingerprint(folders[0], [folders[0] / _WEIGHTS])
    nmse = first.nmse(x[tested]) if tested.any() else np.nan
    return Features(cell, name, sae, recording, codes, metrics, nmse)

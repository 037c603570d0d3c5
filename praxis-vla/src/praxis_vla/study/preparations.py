"""The stages that heads and latent actions need before a cell's own training."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file

from praxis_contracts.storage import write_json
from praxis_vla.checkpoint import FORMAT_VERSION, write_tensors
from praxis_vla.data.config import DataConfig
from praxis_vla.data.lessons import Lessons
from praxis_vla.data.store import RowStore, store_features, store_notes
from praxis_vla.dino import Dino, DinoConfig
from praxis_vla.hardware import Hardware
from praxis_vla.heads import HEADS
from praxis_vla.latent_actions.centricity import centricity
from praxis_vla.latent_actions.model import LatentActionModel
from praxis_vla.study.experiment import Experiment

if TYPE_CHECKING:
    from praxis_vla.study.stages import Stages

WEIGHTS, QUALITY = "weights.safetensors", "quality.json"


class Preparations:
    """Each gives None for a cell that needs no such stage."""

    def __init__(self, stages: "Stages", experiment: Experiment, seed: int) -> None:
        self._stages, self._experiment, self._seed = stages, experiment, seed
        self._cell, self._data = experiment.cell.as_trained(), experiment.data
        self._hardware = Hardware.find(experiment.train.precision)

    def _sight(self, data: DataConfig, config: DinoConfig) -> Path:
        stages, hardware = self._stages, self._hardware
        corpus, source = stages.corpus(data), stages.source(config)
        inputs = {
            "pictures": corpus.picture_content,
            "tower": [config.image_size, config.grid, source],
            "machine": stages.machine(hardware),
        }
        return stages.get(
            "dino",
            inputs,
            [Dino, store_features],
            lambda folder: store_features(corpus, Dino(config, source), hardware, folder),
            resumes=True,
        )

    def _lessons(self, data: DataConfig, eyes: DinoConfig | None) -> tuple[Lessons, list[Any]]:
        """And what they depend on."""
        corpus, (name, scaling) = self._stages.corpus(data), self._stages.scaling(data)
        sight = self._sight(data, eyes) if eyes else None
        lessons = Lessons(
            corpus, RowStore(sight) if sight else None, scaling, self._hardware.device
        )
        pictures = sight.name if sight else corpus.picture_content
        return lessons, [name, pictures, corpus.contract.to_dict()]

    def advice(self) -> Path | None:
        """A head's frozen advisor, and its notes on every pictured row."""
        config, horizon = self._cell.head, self._cell.horizon
        if config is None or (kind := HEADS.load(config.name).advisor_type(config)) is None:
            return None
        lessons, depends = self._lessons(self._data, config.eyes())
        corpus, source = lessons.corpus, self._stages.source(config)

        def build(folder: Path) -> None:
            torch.manual_seed(self._seed)
            shape = lessons.store.shapes[0] if lessons.store else ()
            advisor = kind(config, corpus.contract, horizon, shape, source).to(lessons.device)
            store_notes(folder, advisor.fit(lessons), len(corpus.pictured))
            write_tensors(folder / WEIGHTS, advisor.state_dict())
            with torch.no_grad():
                quality = advisor.quality(lessons) if corpus.held_out.any() else {}
            write_json(folder / QUALITY, FORMAT_VERSION, quality)

        inputs = {
            "lessons": depends,
            "advisor": [config.advisor_settings(), source, horizon],
            "seed": self._seed if config.eyes() else None,
            "machine": self._stages.machine(self._hardware),
        }
        return self._stages.get("advice", inputs, [kind, type(config)], build)

    def _latent_model(self) -> Path:
        config, horizon = self._cell.latent_actions, self._cell.horizon
        assert config is not None
        lessons, depends = self._lessons(self._experiment.videos, config.dino)

        def build(folder: Path) -> None:
            torch.manual_seed(self._seed)
            model = self._new_latent_model(lessons)
            model.fit(lessons)
            write_tensors(folder / WEIGHTS, model.state_dict())

        inputs = {
            "lessons": depends,
            "model": [config.model_settings(), horizon],
            "seed": self._seed,
            "machine": self._stages.machine(self._hardware),
        }
        return self._stages.get("latent_actions", inputs, [LatentActionModel], build)

    def _new_latent_model(self, lessons: Lessons) -> LatentActionModel:
        config, store = self._cell.latent_actions, lessons.store
        assert config is not None and store is not None
        return LatentActionModel(config, store.shapes[0][-1], self._cell.horizon).to(lessons.device)

    def labels(self, data: DataConfig) -> Path | None:
        """The latent actions of every pictured row, and what they say about any real ones."""
        if (config := self._cell.latent_actions) is None:
            return None
        fitted, (lessons, depends) = self._latent_model(), self._lessons(data, config.dino)

        def build(folder: Path) -> None:
            model = self._new_latent_model(lessons).eval()
            model.load_state_dict(load_file(fitted / WEIGHTS))
            notes = ({"latent_actions": model.label(lessons, r)[1]} for r in lessons.batches())
            store_notes(folder, notes, len(lessons.corpus.pictured))
            write_json(folder / QUALITY, FORMAT_VERSION, centricity(model, lessons))

        inputs = {"model": fitted.name, "lessons": depends}
        return self._stages.get("labels", inputs, [centricity], build)

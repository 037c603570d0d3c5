"""The training loop. Batches and noise are functions of the seed, the step and the row."""

import contextlib
import itertools
import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from praxis_contracts import PraxisError
from praxis_contracts.progress import track
from praxis_contracts.storage import write_json
from praxis_vla.checkpoint import FORMAT_VERSION, restore_model, save_model
from praxis_vla.data.batches import batch_rows, load_inputs
from praxis_vla.data.corpus import Corpus
from praxis_vla.data.store import RowStore
from praxis_vla.hardware import Hardware
from praxis_vla.model import Model, encode_cameras
from praxis_vla.noise import Noise
from praxis_vla.objectives import Targets
from praxis_vla.optimizer import Optimizer
from praxis_vla.sampling import spaced
from praxis_vla.train import resume
from praxis_vla.train.config import TrainConfig
from praxis_vla.train.spread import Spread, start_accelerator, whole

logger = logging.getLogger(__name__)

_SAMPLE = 256
"""Frames that calibrate the backbone, and held-out frames that validate."""
_FEATURE_DRIFT = 0.25
"""Far more than bf16 rounds a tower's output by, and far less than another tower would move it."""
_CURVE_POINTS = 100
_LOSS, _AUGMENT, _VALIDATE = range(3)


@dataclass
class Trainer:
    model: Model
    """With its codec and its scaling already fitted."""
    config: TrainConfig
    corpus: Corpus
    stores: list[RowStore]
    seed: int
    folder: Path
    calibrated: bool = False
    """Its backbone has been trained already."""
    shard: bool = False

    def run(self, **notes: Any) -> None:
        """Train, or go on training, and leave a checkpoint and its log in the folder."""
        model, config = self.model, self.config
        accelerator = self._accelerator = start_accelerator(config, self.folder)
        if config.trackers:
            accelerator.init_trackers("praxis", {"cell": model.cell.name, "seed": self.seed})
        self._device = accelerator.device
        model.use(Hardware.find(config.precision, self._device))
        model.backbone.checkpointing = config.gradient_checkpointing
        if state := resume.latest(self.folder):
            restore_model(model, state)
        elif not self.calibrated:
            self._check_features()
            self._calibrate()
        self._spread = Spread(model.train(), accelerator, self.shard)
        rates = config.backbone_learning_rate or config.learning_rate, config.learning_rate
        others = [p for name, p in model.named_parameters() if not name.startswith("backbone.")]
        optimizer = Optimizer(
            [(model.backbone.parameters(), rates[0]), (others, rates[1])],
            config.steps,
            warmup=config.warmup,
            weight_decay=config.weight_decay,
            max_norm=config.max_grad_norm,
        )
        trained = sum(p.numel() for p in model.parameters() if p.requires_grad)
        log: dict[str, Any] = {"step": 0, "parameters": trained, "curve": [], "validation": []}
        if state:
            log = resume.restore(state, optimizer)
            logger.info("Resuming %s from step %d.", model.cell.name, log["step"])
        try:
            self._loop(optimizer, log)
        finally:
            for tracker in accelerator.trackers:
                tracker.finish()
            accelerator.free_memory()
        weights = whole(model.stored_state())
        if accelerator.is_main_process:
            write_json(self.folder / resume.LOG, FORMAT_VERSION, log)
            save_model(model, weights, self.folder, seed=self.seed, train=config.dump(), **notes)
            resume.discard(self.folder)
        accelerator.wait_for_everyone()

    def _loop(self, optimizer: Optimizer, log: dict[str, Any]) -> None:
        config, first = self.config, log["step"]
        batches = batch_rows(self.corpus, self.model.cell.horizon, config.batch_size, self.seed)
        steps = enumerate(itertools.islice(batches, first, config.steps), first)
        label = f"Training {self.model.cell.name}, seed {self.seed}"
        recent = defaultdict(list, log.pop("recent", {}))
        for step, rows in track(steps, label, config.steps, first):
            losses = self._backward(step, rows)
            if not (np.isfinite(losses["loss"]) and optimizer.update(step)):
                kept = self._keep_last_good(optimizer, log | {"recent": recent})
                raise PraxisError(
                    f"the loss or its gradient is not finite at step {step + 1}. Lower the "
                    f"learning rate. The last good checkpoint is {kept}."
                )
            done = log["step"] = step + 1
            for name, value in losses.items():
                recent[name].append(value)
            if done % -(-config.steps // _CURVE_POINTS) == 0 or done == config.steps:
                self._note(log["curve"], done, {k: float(np.mean(v)) for k, v in recent.items()})
                recent.clear()
            if done % config.save_every == 0 or done == config.steps:
                self._note(log["validation"], done, self._validate())
                if done < config.steps:
                    self._save(optimizer, log | {"recent": recent})

    def _save(self, optimizer: Optimizer, log: dict[str, Any]) -> None:
        tensors = whole(self.model.stored_state()), whole(optimizer.tensors())
        if self._accelerator.is_main_process:
            resume.save(self.folder, self.model, *tensors, log)
        self._accelerator.wait_for_everyone()

    def _keep_last_good(self, optimizer: Optimizer, log: dict[str, Any]) -> Path | None:
        """The last one saved, or else the present weights, which no bad gradient has touched."""
        if resume.latest(self.folder) is None:
            self._save(optimizer, log)
        return resume.latest(self.folder)

    def _note(self, series: list[dict[str, float]], step: int, values: dict[str, float]) -> None:
        if values:
            series.append({"step": step, **values})
            self._accelerator.log(values, step=step)

    def _backward(self, step: int, rows: np.ndarray) -> dict[str, float]:
        """Gather the batch's gradient over this process's share of it."""
        accelerator, config, device = self._accelerator, self.config, self._device
        actions = torch.from_numpy(self.corpus.chunks(rows, self.model.cell.horizon)).to(device)
        wanted = self.model.targets(actions, (step + 1) / config.steps)
        shares = np.arange(len(rows)).reshape(accelerator.num_processes, config.accumulation, -1)
        totals: dict[str, Any] = defaultdict(float)
        for number, part in enumerate(shares[accelerator.process_index], 1):
            noise = Noise([(self.seed, _LOSS, step, row) for row in part], device)
            keys = [(self.seed, _AUGMENT, step, row) for row in part]
            augment = Noise(keys, device) if config.augment else None
            inputs = load_inputs(self.corpus, self.stores, rows[part], device, augment)
            own = slice(part[0], part[-1] + 1)
            tokens = None if wanted.tokens is None else wanted.tokens[own]
            last = number == config.accumulation
            with contextlib.nullcontext() if last else self._spread.accumulating():
                targets = Targets(wanted.chunks[own], tokens, wanted.progress)
                losses = self._spread.model(inputs, targets, noise)
                accelerator.backward(losses["loss"].mean() / config.accumulation)
            for name, values in losses.items():
                totals[name] += values.detach().mean() / config.accumulation
        means = accelerator.reduce(torch.stack(list(totals.values())), "mean")
        return dict(zip(totals, means.tolist(), strict=True))

    def _sample(self, *, held_out: bool) -> list[np.ndarray]:
        rows = self.corpus.starts(self.corpus.pictured, self.model.cell.horizon, held_out=held_out)
        rows = spaced(rows, _SAMPLE)
        size = self.config.batch_size // self.config.accumulation
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    @torch.no_grad()
    def _check_features(self) -> None:
        """Otherwise it would learn from one tower's features, and act on another's."""
        cached = load_inputs(self.corpus, self.stores, self.corpus.pictured[:1], self._device)
        if cached.features is None:
            return
        images = [torch.tensor(x[None], device=self._device) for x in next(self.corpus.pictures())]
        with self.model.hardware.autocast():
            own = encode_cameras(self.model.backbone.eval(), images).float()
        stored = cached.features.float()
        if own.shape != stored.shape or (own - stored).norm() > _FEATURE_DRIFT * own.norm():
            raise PraxisError(
                "the backbone's `encode_images` does not give the features that were cached. It "
                "must depend on the settings in `vision()` alone, and on no seed."
            )

    @torch.no_grad()
    def _calibrate(self) -> None:
        def features() -> torch.Tensor:
            with self.model.hardware.autocast():
                batches = self._sample(held_out=False)
                inputs = (
                    load_inputs(self.corpus, self.stores, rows, self._device) for rows in batches
                )
                return torch.cat([self.model.features(each) for each in inputs])

        self.model.backbone.calibrate(features)

    def _validate(self) -> dict[str, float]:
        """The error of decoded chunks on held-out episodes, which is comparable across cells."""
        model, errors = self.model.eval(), []
        for rows in self._sample(held_out=True) if model.acts else ():
            noise = Noise([(self.seed, _VALIDATE, 0, row) for row in rows], self._device)
            predicted = model.predict(
                load_inputs(self.corpus, self.stores, rows, self._device), noise
            )
            actions = torch.from_numpy(self.corpus.chunks(rows, model.cell.horizon)).to(
                self._device
            )
            errors.append((predicted.chunks - model.actions(actions)).square().mean((1, 2)))
        model.train()
        error = float(torch.cat(errors).mean()) if errors else np.nan
        return {"action_mse": error} if np.isfinite(error) else {}

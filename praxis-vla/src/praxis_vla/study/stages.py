"""A study's stages, and for each one all that its output depends on.

A stale hit would be a wrong result, so inputs are content and not paths, and include the code.
"""

import functools
import uuid
from collections.abc import Callable
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from praxis_contracts import PraxisError
from praxis_contracts.fingerprints import code_fingerprint, fingerprint
from praxis_contracts.loading import CodeIdentity
from praxis_contracts.storage import read_json, write_json
from praxis_eval.config import EvalConfig
from praxis_eval.evaluation import evaluate
from praxis_eval.policies import open_policy
from praxis_vla.backbones import BACKBONES
from praxis_vla.cell import AXES, CellConfig
from praxis_vla.checkpoint import (
    FORMAT_VERSION,
    link_model,
    read_about,
    save_codec,
    write_tensors,
)
from praxis_vla.codecs import CODECS, CodecConfig
from praxis_vla.collect import collect
from praxis_vla.data.batches import fitting_chunks
from praxis_vla.data.config import BenchmarkConfig, DataConfig, Source
from praxis_vla.data.corpus import Corpus
from praxis_vla.data.store import store_features, store_pictures
from praxis_vla.hardware import Hardware
from praxis_vla.latent_actions import PretrainConfig
from praxis_vla.latent_actions.pretraining import pretraining_cell
from praxis_vla.normalization import Normalizer
from praxis_vla.policy import load_policy
from praxis_vla.settings import Acts
from praxis_vla.study.baselines import Baseline
from praxis_vla.study.cache import Cache
from praxis_vla.study.experiment import EvalEntry, Experiment, benchmark_of, simulator_facts
from praxis_vla.study.preparations import QUALITY, WEIGHTS, Preparations
from praxis_vla.study.quantization import action_error
from praxis_vla.train.order import Order

_SCALING = "scaling.safetensors"
_TRAINING = (Acts.AT_INFERENCE, Acts.ON_NO_RESULT)
_LIBRARIES = ("torch", "transformers", "tokenizers", "peft", "vector-quantize-pytorch")
_OWN_CODE = (
    *(collect, Corpus, Normalizer, fitting_chunks, store_pictures, store_features),
    *(Order, link_model, load_policy, evaluate),
)


def _members(cell: CellConfig) -> list[type]:
    return [axis.load(member.name) for key, axis in AXES.items() if (member := getattr(cell, key))]


def _samples(corpus: Corpus) -> list[Any]:
    shares = [(files.source.weight, len(files.recordings)) for files in corpus.files]
    return [corpus.config.stride, corpus.config.tail, shares]


class Stages:
    def __init__(
        self, cache: Cache, *, smoke: bool = False, devices: int = 1, shard: bool = False
    ) -> None:
        self.cache, self._smoke, self._devices, self._shard = cache, smoke, devices, shard
        self.options = {"smoke": smoke, "devices": devices, "shard": shard}
        self.conditions: dict[str, Any] = {}
        """What this process has found, and no study file says. All of a study's must agree."""
        self._corpora: dict[str, Corpus] = {}
        self._libraries = {name: metadata.version(name) for name in _LIBRARIES}

    def pin(self, experiment: Experiment) -> None:
        """Hash the code as it is loaded now. An edit during a run must not label its results."""
        drivers = [
            type(benchmark_of(c).driver) for c in (experiment.data.collect, *experiment.eval) if c
        ]
        for code in (*_OWN_CODE, *_members(experiment.cell), *drivers):
            self._code(code)

    def _code(self, code: Any) -> str:
        """With that of our classes from which a plugin inherits."""
        bases = [k for k in getattr(code, "__mro__", ()) if k.__module__.startswith("praxis_")]
        keys = {f"the code of {each.__module__}": each for each in (code, *bases)}
        for key in keys.keys() - self.conditions.keys():
            self.conditions[key] = code_fingerprint(keys[key])
        return fingerprint([self.conditions[key] for key in keys])

    def get(
        self,
        kind: str,
        inputs: dict[str, Any],
        code: list[Any],
        build: Callable[[Path], object],
        resumes: bool = False,
    ) -> Path:
        shared = {"smoke": self._smoke, "code": [self._code(each) for each in code]}
        return self.cache.get(kind, inputs | shared, build, resumes=resumes)

    def _simulator(self, config: BenchmarkConfig) -> dict[str, Any]:
        benchmark, facts = benchmark_of(config), simulator_facts(config)
        key = f"the simulator {benchmark.name} ({benchmark.protocol})"
        self.conditions[key] = [facts["versions"], facts["renderer"]]
        return {
            **config.dump(Acts.ON_NO_RESULT),
            "protocol": benchmark.describe_protocol(),
            "driver": self._code(type(benchmark.driver)),
            "simulator": [facts["versions"], facts["renderer"], facts["instructions"]],
        }

    def machine(self, hardware: Hardware) -> list[Any]:
        self.conditions["the libraries"] = self._libraries
        self.conditions["the device and its best precision"] = str(Hardware.find())
        return [str(hardware), self._libraries]

    def source(self, member: Any) -> str:
        """Resolved once, so that all cells get one commit even if the Hub moves meanwhile."""
        if (key := f"the weights of {member!r}") not in self.conditions:
            self.conditions[key] = member.source()
        return self.conditions[key]

    def corpus(self, data: DataConfig) -> Corpus:
        if (key := repr(data)) not in self._corpora:
            sources = list(data.dataset)
            if (config := data.collect) is not None:
                folder = self.get(
                    "data",
                    self._simulator(config),
                    [collect],
                    lambda f: collect(config, f / "dataset"),
                )
                sources = [Source(path=str(folder / "dataset"))]
            self._corpora[key] = corpus = Corpus(data, sources, self._smoke)
            self.conditions[f"the data {fingerprint(key)}"] = corpus.table_content
        return self._corpora[key]

    def scaling(self, data: DataConfig) -> tuple[str, Any]:
        corpus = self.corpus(data)
        values = {"states": corpus.states, "actions": corpus.actions}

        def build(folder: Path) -> None:
            rows = corpus.training_rows
            fitted = {k: Normalizer.fit(v[rows], data.normalization) for k, v in values.items()}
            write_tensors(folder / _SCALING, nn.ModuleDict(fitted).state_dict())

        inputs = {"data": corpus.table_content, "method": data.normalization}
        folder = self.get("normalization", inputs, [Normalizer, Corpus], build)
        scaling = nn.ModuleDict({name: Normalizer(v.shape[1]) for name, v in values.items()})
        scaling.load_state_dict(load_file(folder / _SCALING))
        return folder.name, scaling

    def codec(self, data: DataConfig, config: CodecConfig, horizon: int, seed: int) -> Path:
        corpus, kind = self.corpus(data), CODECS.load(config.name)
        name, scaling = self.scaling(data)
        device, settings = Hardware.find().device, config.dump(*_TRAINING)

        def build(folder: Path) -> None:
            torch.manual_seed(seed)
            codec = kind(CODECS.parse(settings), horizon, corpus.contract.action.dim).to(device)
            codec.fit(scaling["actions"](fitting_chunks(corpus, horizon)).to(device))
            save_codec(codec, scaling["actions"], folder)

        inputs = {
            "normalization": name,
            "codec": [settings, self.source(config)],
            "chunks": [horizon, data.tail],
            "seed": seed if kind.seeded else None,
            "machine": [device.type, self._libraries],
        }
        return self.get("codec", inputs, [kind, fitting_chunks], build)

    def images(self, experiment: Experiment, data: DataConfig) -> Path | None:
        corpus, config = self.corpus(data), experiment.cell.as_trained().backbone
        if experiment.cell.blind or not corpus.contract.cameras:
            return None
        inputs: dict[str, Any] = {"pictures": corpus.picture_content}
        if not experiment.caches_features:
            decode = functools.partial(store_pictures, corpus)
            return self.get("pictures", inputs, [store_pictures], decode, resumes=True)
        kind, source = BACKBONES.load(config.name), self.source(config)
        hardware = Hardware.find(experiment.train.precision)
        inputs |= {"tower": [config.vision(), source], "machine": self.machine(hardware)}

        def build(folder: Path) -> None:
            store_features(
                corpus, kind(config, corpus.contract.state_dim, source), hardware, folder
            )

        return self.get("features", inputs, [kind, store_features], build, resumes=True)

    def trained(self, experiment: Experiment, seed: int) -> Path:
        data, cell, config = experiment.data, experiment.cell.as_trained(), experiment.train
        corpus, images = self.corpus(data), self.images(experiment, data)
        codec = self.codec(data, cell.codec, cell.horizon, seed) if cell.codec else None
        name, _ = self.scaling(data)
        sources = {role: self.source(part) for role, part in cell.sourced().items()}
        before = Preparations(self, experiment, seed)
        advice, start = before.advice(), self._pretrained(experiment, seed)
        labels = before.labels(data) if cell.supervised_by_video else None

        order = Order(
            *(cell.dump(), corpus.contract.to_dict(), sources, config.dump(), seed, self._smoke),
            stores=[str(each) for each in (images, advice, labels) if each],
            scaling=str(self.cache.folder / name / _SCALING),
            codec=str(codec) if codec else None,
            advisor=str(advice / WEIGHTS) if advice else None,
            backbone=str(start) if start else None,
        )
        inputs = {
            "normalization": name,
            "images": images and images.name,
            "before": [each and each.name for each in (codec, advice, labels, start)],
            "samples": _samples(corpus),
            "contract": corpus.contract.to_dict(),
            "cell": [cell.dump(*_TRAINING), sources],
            "train": config.dump(*_TRAINING),
            "seed": seed,
            "machine": self.machine(Hardware.find(config.precision)),
        }
        return self._training("train", inputs, cell, order, corpus)

    def _training(
        self, kind: str, inputs: dict[str, Any], cell: CellConfig, order: Order, corpus: Corpus
    ) -> Path:
        def build(folder: Path) -> None:
            order.launch(corpus, folder, self._devices, self._shard)

        return self.get(kind, inputs, [Order, *_members(cell)], build, resumes=True)

    def _pretrained(self, experiment: Experiment, seed: int) -> Path | None:
        cell, videos = experiment.cell.as_trained(), experiment.videos
        if not isinstance(latent := cell.latent_actions, PretrainConfig):
            return None
        corpus, images = self.corpus(videos), self.images(experiment, videos)
        labels = Preparations(self, experiment, seed).labels(videos)
        config = experiment.train.replace(steps=latent.pretrain_steps or experiment.train.steps)
        sources = {"backbone": self.source(cell.backbone)}
        contract = replace(
            corpus.contract, state_dim=self.corpus(experiment.data).contract.state_dim
        )
        stores = [str(each) for each in (images, labels) if each]
        order = Order(
            cell.dump(), contract.to_dict(), sources, config.dump(), seed, self._smoke, stores
        )
        inputs = {
            "before": [each and each.name for each in (images, labels)],
            "samples": [*_samples(corpus), contract.state_dim],
            "cell": [pretraining_cell(cell).dump(*_TRAINING), sources],
            "train": config.dump(*_TRAINING),
            "seed": seed,
            "machine": self.machine(Hardware.find(config.precision)),
        }
        return self._training("pretraining", inputs, pretraining_cell(cell), order, corpus)

    def quality(self, experiment: Experiment, seed: int) -> dict[str, float]:
        """What the stages beside a cell's training achieve on held-out episodes."""
        before = Preparations(self, experiment, seed)
        rounded = self._quantization(experiment, seed)
        folders = filter(None, (before.advice(), before.labels(experiment.data), rounded))
        return {k: v for f in folders for k, v in read_json(f / QUALITY, FORMAT_VERSION).items()}

    def _quantization(self, experiment: Experiment, seed: int) -> Path | None:
        if experiment.cell.quantize == "none":
            return None
        checkpoint, data = self.checkpoint(experiment, seed), experiment.data
        stores = self.images(experiment, data), Preparations(self, experiment, seed).advice()

        def build(folder: Path) -> None:
            error = action_error(checkpoint, self.corpus(data), list(filter(None, stores)))
            write_json(folder / QUALITY, FORMAT_VERSION, error)

        return self.get("quantization", {"checkpoint": checkpoint.name}, [action_error], build)

    def checkpoint(self, experiment: Experiment, seed: int) -> Path:
        """The trained weights, with this cell's own inference settings."""
        trained, cell = self.trained(experiment, seed), experiment.cell
        if cell.dump() == cell.as_trained().dump():
            return trained
        inputs = {"weights": [trained.name, read_about(trained)["weights"]], "cell": cell.dump()}
        return self.get("variant", inputs, [link_model], lambda f: link_model(trained, f, cell))

    def evaluation(self, checkpoint: Path, entry: EvalEntry) -> Path:
        known = {"checkpoint": [checkpoint.name, read_about(checkpoint)["weights"]]}
        return self._play(checkpoint, known, load_policy, entry, clip=False)

    def baseline(self, baseline: Baseline, entry: EvalEntry) -> Path:
        """One that declares no identity is played anew each time: its weights may have changed."""
        with open_policy(baseline.policy, EvalConfig(timeout=entry.timeout)) as (_, identity):
            known = {"policy": [identity, baseline.clip], "machine": self.machine(Hardware.find())}
        if isinstance(identity, CodeIdentity):
            known["played"] = [uuid.uuid4().hex]
        entry = entry.replace(execute=baseline.execute or entry.execute)
        return self._play(baseline.policy, known, open_policy, entry, baseline.clip)

    def _play(
        self, policy: str | Path, known: dict[str, Any], loader: Any, entry: EvalEntry, clip: bool
    ) -> Path:
        on_cpu = Hardware.find().device.type == "cpu"
        entry = entry.replace(name=None, batch_size=entry.batch_size or (1 if on_cpu else None))

        def build(folder: Path) -> None:
            options = {k: v for k, v in entry.dump().items() if k in EvalConfig.model_fields}
            run = evaluate(entry.benchmark, policy, EvalConfig(out=folder, clip=clip, **options))
            if errors := [record["error"] for record in run.episodes.values() if record["error"]]:
                raise PraxisError(f"{len(errors)} episodes ended in error. The first: {errors[0]}")

        inputs = known | {"eval": self._simulator(entry)}
        return self.get("eval", inputs, [loader, evaluate], build, resumes=True)

"""All that one training needs, as plain data, so that other processes can carry it out."""

import dataclasses
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from praxis_contracts import Contract, PraxisError
from praxis_contracts.errors import describe
from praxis_contracts.lifeline import end_with_parent, tethered
from praxis_contracts.progress import log_to_stderr
from praxis_contracts.storage import atomic
from praxis_vla.cell import CellConfig
from praxis_vla.checkpoint import adopt_backbone, load_codec
from praxis_vla.data.config import DataConfig
from praxis_vla.data.corpus import Corpus
from praxis_vla.data.store import RowStore
from praxis_vla.latent_actions.pretraining import Pretraining
from praxis_vla.model import Model
from praxis_vla.train.config import TrainConfig
from praxis_vla.train.loop import Trainer

_ORDER, _FAILURE = "order.json", "failure.txt"


@dataclass(frozen=True)
class Order:
    """Settings are dumps, and the paths are of earlier stages."""

    cell: dict[str, Any]
    contract: dict[str, Any]
    sources: dict[str, str]
    train: dict[str, Any]
    seed: int
    smoke: bool
    stores: list[str]
    scaling: str | None = None
    """Without it, this is the backbone's pretraining on latent actions."""
    codec: str | None = None
    advisor: str | None = None
    backbone: str | None = None

    def carry_out(self, corpus: Corpus, folder: Path, shard: bool = False) -> None:
        torch.manual_seed(self.seed)
        kind = Model if self.scaling else Pretraining
        cell = CellConfig.model_validate(self.cell)
        model = kind(cell, Contract.from_dict(self.contract), self.sources)
        if self.scaling:
            model.load_state_dict(load_file(self.scaling), strict=False)
        if self.codec:
            model.codec = load_codec(self.codec)[0]
        if self.advisor and model.advisor:
            model.advisor.load_state_dict(load_file(self.advisor))
        if self.backbone:
            adopt_backbone(model, Path(self.backbone))
        stores = [RowStore(Path(each)) for each in self.stores]
        config, calibrated = TrainConfig.model_validate(self.train), bool(self.backbone)
        Trainer(model, config, corpus, stores, self.seed, folder, calibrated, shard).run(
            smoke=self.smoke
        )

    def launch(self, corpus: Corpus, folder: Path, devices: int, shard: bool) -> None:
        """On so many of this machine's GPUs, or processes if it has none."""
        if devices == 1:
            self.carry_out(corpus, folder)
            return
        data = corpus.config.replace(collect=None, dataset=[each.source for each in corpus.files])
        content = [dataclasses.asdict(self), data.dump(), shard]
        (folder / _ORDER).write_text(json.dumps(content), encoding="utf-8")
        (folder / _FAILURE).unlink(missing_ok=True)
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={devices}", "--standalone"]
        command = [sys.executable, "-P", *launcher, "--local-addr=127.0.0.1", "-m", __name__]
        threads = str(max(torch.get_num_threads() // devices, 1))
        private = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo")
        environment = private | {**os.environ, "OMP_NUM_THREADS": threads, "PYTHONSAFEPATH": "1"}
        with (
            (log := folder / "launch.log").open("wb") as output,
            tethered([*command, str(folder)], env=environment, stderr=output) as process,
        ):
            failed = process.wait()
        (folder / _ORDER).unlink()
        if failed and (folder / _FAILURE).exists():
            raise PraxisError((folder / _FAILURE).read_text(encoding="utf-8"))
        if failed:
            raise PraxisError(f"a training process died. See {log}, and run again to resume.")


def _main(folder: Path) -> None:
    end_with_parent()
    log_to_stderr()
    order, data, shard = json.loads((folder / _ORDER).read_bytes())
    config = DataConfig.model_validate(data)
    try:
        Order(**order).carry_out(Corpus(config, config.dataset, order["smoke"]), folder, shard)
    except Exception as error:
        if not (folder / _FAILURE).exists():  # The others then fail only for want of this one.
            with atomic(folder / _FAILURE) as temporary:
                temporary.write_text(describe(error), encoding="utf-8")
        raise
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    _main(Path(sys.argv[1]))

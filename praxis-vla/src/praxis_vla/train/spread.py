"""One training on several processes. Each takes a share of every batch."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.tracking import get_available_trackers
from torch import Tensor, nn

from praxis_contracts import PraxisError
from praxis_vla.model import Model
from praxis_vla.train.config import TrainConfig


def start_accelerator(config: TrainConfig, folder: Path) -> Accelerator:
    if lacking := set(config.trackers) - set(map(str, get_available_trackers())):
        raise PraxisError(f"the tracker {min(lacking)} is not installed. Install it with pip.")
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available() and "RANK" in os.environ,
        mixed_precision="no",  # The model has its own autocast, the same as in rollouts.
        log_with=list(config.trackers) or None,
        project_dir=folder / "trackers",
        kwargs_handlers=[
            DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
        ],
    )
    config.check_processes(accelerator.num_processes)
    return accelerator


class Spread:
    """With `shard`, what trains is split among the processes (FSDP), and otherwise copied (DDP)."""

    def __init__(self, model: Model, accelerator: Accelerator, shard: bool) -> None:
        self._accelerator, self._shard = accelerator, shard and accelerator.num_processes > 1
        self.model: Any = model if self._shard else accelerator.prepare_model(model)
        if self._shard:
            _shard(model, accelerator)

    def accumulating(self) -> contextlib.AbstractContextManager[Any]:
        """For all but a batch's last pass. Shards add up as they are, which saves memory."""
        return contextlib.nullcontext() if self._shard else self._accelerator.no_sync(self.model)


def _shard(model: Model, accelerator: Accelerator) -> None:
    # Accelerate would make this same call, but only on a GPU.
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard, register_fsdp_forward_method

    mesh = init_device_mesh(accelerator.device.type, (accelerator.num_processes,))
    frozen = {parameter for parameter in model.parameters() if not parameter.requires_grad}
    stacks = [each for each in model.backbone.modules() if isinstance(each, nn.ModuleList)]
    for unit in [*(layer for stack in reversed(stacks) for layer in stack), model]:
        if set(unit.parameters()) - frozen:
            fully_shard(unit, mesh=mesh, ignored_params=frozen, reshard_after_forward=True)
    register_fsdp_forward_method(model, "predict")


def whole(tensors: Mapping[str, Any]) -> dict[str, Tensor]:
    """Shards joined. All processes must call it together."""
    return {
        k: v.full_tensor().cpu() if hasattr(v, "full_tensor") else v for k, v in tensors.items()
    }

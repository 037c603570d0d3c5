"""AdamW with a warm-up, a cosine decay and clipping: the one recipe for all that trains."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from praxis_contracts import PraxisError
from praxis_contracts.progress import track

_LAYOUT = ("device_mesh", "placements")  # Of a parameter that is split among processes.


class Optimizer:
    def __init__(
        self,
        groups: Sequence[tuple[Iterable[nn.Parameter], float]],
        steps: int,
        *,
        warmup: float = 0.05,
        weight_decay: float = 0.0,
        max_norm: float = 1.0,
    ) -> None:
        """`groups` pairs parameters with their peak learning rate."""
        self._steps, self._warmup, self._max_norm = steps, math.ceil(warmup * steps), max_norm
        listed = [([p for p in group if p.requires_grad], peak) for group, peak in groups]
        self._parameters = [parameter for group, _ in listed for parameter in group]
        self._adam = torch.optim.AdamW(
            [{"params": group, "peak": peak} for group, peak in listed if group],
            betas=(0.9, 0.95),
            weight_decay=weight_decay,
            fused=True,
        )

    def rate(self, step: int) -> float:
        """As a share of the peak. It depends on the step alone, so there is nothing to resume."""
        if step < self._warmup:
            return (step + 1) / self._warmup
        progress = (step - self._warmup) / (self._steps - self._warmup)
        return 0.02 + 0.98 * (1 + math.cos(math.pi * progress)) / 2

    def update(self, step: int) -> bool:
        """Apply and clear the gradients. If they are not finite, change nothing and say so."""
        norm = nn.utils.clip_grad_norm_(self._parameters, self._max_norm, foreach=True)
        if finite := bool(norm.isfinite()):
            for group in self._adam.param_groups:
                group["lr"] = group["peak"] * self.rate(step)
            self._adam.step()
        self._adam.zero_grad()
        return finite

    def tensors(self) -> dict[str, Tensor]:
        state = self._adam.state_dict()["state"]
        return {f"{i}.{name}": value for i, own in state.items() for name, value in own.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            number, name = key.split(".")
            if name != "step" and hasattr(own := self._parameters[int(number)], "placements"):
                from torch.distributed.tensor import distribute_tensor

                value = distribute_tensor(value, *(getattr(own, k) for k in _LAYOUT))
            state.setdefault(int(number), {})[name] = value
        self._adam.load_state_dict({**self._adam.state_dict(), "state": state})


def minimize(module: nn.Module, loss: Callable[[], Tensor], config: Any, what: str) -> None:
    """Train a small model by itself, for `config.steps` at `config.learning_rate`."""
    optimizer = Optimizer([(module.parameters(), config.learning_rate)], config.steps)
    module.train()
    for step in track(range(config.steps), f"Fitting {what}", config.steps):
        loss().backward()
        if not optimizer.update(step):
            raise PraxisError(f"{what} diverged at step {step}. Lower its learning_rate.")
    module.eval()

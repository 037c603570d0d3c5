"""Mamba with its state in the caller's hands, so that episodes can be stepped in any company."""

from importlib import util

import torch
from torch import Tensor, nn
from torch.nn import functional as F

State = tuple[Tensor, Tensor]
"""The convolution's last inputs (B, kernel - 1, E), and the recurrent state (B, E, N)."""

_KERNEL, _STATE = 4, 16


class Mamba(nn.Module):
    """The weights are those of transformers' mixer. Its own forward pass would pick CUDA kernels
    whatever the device, and keeps one cache for a whole batch."""

    def __init__(self, width: int) -> None:
        from transformers import MambaConfig
        from transformers.models.mamba.modeling_mamba import MambaMixer

        super().__init__()
        sizes = {"hidden_size": width, "state_size": _STATE, "conv_kernel": _KERNEL, "expand": 2}
        self.mixer = MambaMixer(MambaConfig(**sizes), layer_idx=0)
        self._kernels = util.find_spec("mamba_ssm") is not None

    def forward(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """(B, T, W), from the start or after `state`."""
        mixer = self.mixer
        u, gate = mixer.in_proj(x).chunk(2, dim=-1)
        recent = torch.cat([state[0], u], 1) if state else F.pad(u, (0, 0, _KERNEL - 1, 0))
        windows = recent.unfold(1, _KERNEL, 1)
        u = F.silu((windows * mixer.conv1d.weight[:, 0]).sum(-1) + mixer.conv1d.bias)
        rank, b, c = mixer.x_proj(u).split([mixer.time_step_rank, _STATE, _STATE], dim=-1)
        delta, a = F.softplus(mixer.dt_proj(rank)), -mixer.A_log.exp()
        if self._kernels and x.is_cuda and state is None:
            from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

            y, h = selective_scan_fn(u.mT, delta.mT, a, b.mT, c.mT, return_last_state=True)
            y = y.mT
        else:
            h, outputs = state[1] if state else x.new_zeros(len(x), *a.shape), []
            for step, drive, write, read in zip(
                *(t.unbind(1) for t in (delta, delta * u, b, c)), strict=True
            ):
                h = torch.addcmul((step[..., None] * a).exp() * h, drive[..., None], write[:, None])
                outputs.append((h * read[:, None]).sum(-1))
            y = torch.stack(outputs, dim=1)
        return mixer.out_proj((y + u * mixer.D) * F.silu(gate)), (recent[:, 1 - _KERNEL :], h)

"""Which device and which precision."""

from dataclasses import dataclass

import torch
from torch import nn

from praxis_contracts import PraxisError

_MATRICES = nn.Linear, nn.Conv2d, nn.Conv3d


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def find(cls, precision: str = "auto", device: torch.device | str | None = None) -> "Hardware":
        """`auto` is bf16 where the hardware computes in it, and fp32 where it would be emulated."""
        place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if place.type == "cuda" and not torch.cuda.is_available():
            raise PraxisError("there is no CUDA device here. Use the device `cpu`.")
        if place.type == "cuda":  # For all that follows, whichever cell comes first.
            torch.backends.cudnn.allow_tf32 = False  # Or fp32 convolutions keep 10 bits of the 23.
        if precision == "auto":
            native = (
                torch.cuda.is_bf16_supported(including_emulation=False)
                if place.type == "cuda"
                else place.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
            )
            precision = "bf16" if native else "fp32"
        return cls(place, precision)

    def __str__(self) -> str:
        return f"{self.device.type}-{self.precision}"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def place(self, module: nn.Module) -> None:
        """Move it, and round its frozen matrices once, as autocast would at every call."""
        if self.precision == "bf16":
            for layer in module.modules():
                for parameter in layer.parameters(recurse=False):
                    rounds = isinstance(layer, _MATRICES) and not parameter.requires_grad
                    # One tensor left in a mapped file of weights keeps all its pages in memory.
                    dtype = torch.bfloat16 if rounds else parameter.dtype
                    parameter.data = parameter.data.to(self.device, dtype, copy=True)
        module.to(self.device)

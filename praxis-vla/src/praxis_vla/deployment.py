"""Turn a trained model into one that only infers, as fast as it can. It can no longer be saved."""

from torch import nn

from praxis_vla.hardware import Hardware
from praxis_vla.kernels import pack
from praxis_vla.model import Model


def deploy(model: Model, hardware: Hardware) -> Model:
    model.requires_grad_(False).eval().use(hardware)
    layers = model.backbone.deploy()
    if model.cell.quantize == "int8":
        from torchao.quantization import Int8WeightOnlyConfig, quantize_

        quantize_(nn.ModuleList([layers, model.objective]), Int8WeightOnlyConfig())
    repeated = model.objective.repeated()
    if model.cell.compile:
        on_gpu = hardware.device.type == "cuda"
        # A head keeps state between queries, so only the expert can be replayed under it.
        for part in repeated:
            part.compile(mode="reduce-overhead" if on_gpu and model.head else None)
        if on_gpu and not model.head:
            model.objective.record_graphs()
    pack(nn.ModuleList([model.backbone, *repeated * (not model.cell.compile)]))
    return model

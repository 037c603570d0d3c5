"""The fastest way that each device has of attention and of frozen matrix products."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_contracts import PraxisError

# Without AMX, the fused kernel computes bf16 at half the rate of plain matrix products.
_PLAIN_IS_FASTER = not torch.cpu._is_amx_tile_supported()
_SCORES_IN_CACHE = 2**18


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    """(B, heads, tokens, size) each, where keys may have fewer heads. `mask` adds to the scores."""
    heads, count, size = queries.shape[1:]
    if not (_PLAIN_IS_FASTER and values.is_cpu and values.dtype == torch.bfloat16 and count > 1):
        if count == 1:  # The heads that share keys then read them together.
            grouped = queries.reshape(len(queries), keys.shape[1], -1, size)
            read = F.scaled_dot_product_attention(grouped, keys, values, mask, scale=scale)
            return read.reshape(queries.shape)
        if (group := heads // keys.shape[1]) > 1:
            keys, values = (x.repeat_interleave(group, 1) for x in (keys, values))
        return F.scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
    scaled, keys = (queries * (scale or size**-0.5)).to(values.dtype), keys.to(values.dtype)
    grouped = scaled.reshape(len(queries), keys.shape[1], -1, size)
    if mask is None and count * keys.shape[2] > _SCORES_IN_CACHE:
        each = zip(*(x.flatten(0, 1) for x in (grouped, keys, values)), strict=True)
        return torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in each]).view(queries.shape)
    scores = grouped @ keys.mT
    if mask is not None:
        scores = scores.view(*queries.shape[:3], -1).add(mask.to(scores.dtype)).view_as(scores)
    return (scores.softmax(-1) @ values).view(queries.shape)


def register_attention() -> str:
    """The name under which transformers' models use `attend`."""
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import eager_mask

    def stock(_: nn.Module, *tensors: Any, scaling: float | None = None, **more: Any) -> Any:
        if more.get("softcap") is not None or more.get("s_aux") is not None:
            raise PraxisError("this model's attention changes its scores. Set `soft_caps = True`.")
        return attend(*tensors, scale=scaling).transpose(1, 2), None  # type: ignore[misc]

    AttentionInterface.register("praxis", stock)
    AttentionMaskInterface.register("praxis", eager_mask)
    return "praxis"


def on_onednn(weight: Tensor) -> bool:
    return (
        weight.is_cpu
        and weight.dtype == torch.bfloat16
        and not weight.requires_grad
        and torch.backends.mkldnn.is_available()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def product(x: Tensor, weight: Tensor, bias: Tensor | None, *, gelu: bool = False) -> Tensor:
    """For weights `on_onednn`. The GELU, in its tanh form, then costs no pass over memory."""
    after: Any = ("gelu", [], "tanh") if gelu else ("none", [], "")
    return torch.ops.mkldnn._linear_pointwise.default(x.bfloat16(), weight, bias, *after)


class Packed(nn.Module):
    """A linear layer's weights, laid out once as oneDNN would at every call. For inference."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64)
        self.bias = None if layer.bias is None else layer.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        return product(x, self.weight, self.bias)


def pack(module: nn.Module) -> None:
    for name, child in module.named_children():
        if (
            type(child) is nn.Linear
            and on_onednn(child.weight)
            and type(child.weight) is nn.Parameter
        ):
            setattr(module, name, Packed(child))
        else:
            pack(child)

"""A Llama or Qwen3 layer for inference, in a third of the stock layer's operations."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla.kernels import attend


def _joined(*layers: nn.Linear) -> nn.Linear:
    joined = nn.Linear(1, 1, bias=False, device="meta")
    joined.weight = nn.Parameter(torch.cat([layer.weight for layer in layers]), False)
    joined.out_features, joined.in_features = joined.weight.shape
    return joined


class FusedLayer(nn.Module):
    @staticmethod
    def fits(layer: Any) -> bool:
        """Adapters and biases leave a layer as it is."""
        parts = [part for name, part in layer.named_modules() if name.endswith("_proj")]
        return (
            type(layer).__name__ in ("LlamaDecoderLayer", "Qwen3VLTextDecoderLayer")
            and layer.self_attn.config.hidden_act == "silu"
            and all(type(part) is nn.Linear and part.bias is None for part in parts)
        )

    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention, mlp, config = layer.self_attn, layer.mlp, layer.self_attn.config
        self.number, self.size, self.eps = (
            attention.layer_idx,
            attention.head_dim,
            config.rms_norm_eps,
        )
        self.heads, self.shared = config.num_attention_heads, config.num_key_value_heads
        self.project = _joined(attention.q_proj, attention.k_proj, attention.v_proj)
        self.output, self.down = attention.o_proj, mlp.down_proj
        self.up = _joined(mlp.gate_proj, mlp.up_proj)
        self.gains = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
        self.head_gains = None
        if hasattr(attention, "q_norm"):
            counts = {attention.q_norm: self.heads, attention.k_norm: self.shared}
            self.head_gains = torch.cat([n.weight.expand(c, 1, -1) for n, c in counts.items()])

    @staticmethod
    def rotation(cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        """The stock tables (B, L, size), ready for all layers."""
        first, second = sin.chunk(2, dim=-1)
        return cos[:, None], torch.cat([-first, second], dim=-1)[:, None]

    def forward(
        self,
        hidden: Tensor,
        attention_mask: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        past_key_values: Any,
    ) -> Tensor:
        (batch, length, width), (cos, sin) = hidden.shape, position_embeddings
        projected = self.project.forward(F.rms_norm(hidden, (width,), self.gains[0], self.eps))
        heads = projected.view(batch, length, -1, self.size).transpose(1, 2)
        turned, values = heads.split([self.heads + self.shared, self.shared], 1)
        if self.head_gains is not None:
            turned = F.rms_norm(turned.float(), (self.size,), None, self.eps) * self.head_gains
        turned = torch.addcmul(turned * cos, turned.roll(self.size // 2, -1), sin)
        queries, keys = turned.to(values.dtype).split([self.heads, self.shared], 1)
        if past_key_values is not None:
            keys, values = past_key_values.update(keys, values, self.number)
        read = attend(queries, keys, values, attention_mask)
        hidden = hidden + self.output.forward(read.transpose(1, 2).flatten(2))
        both = self.up.forward(F.rms_norm(hidden, (width,), self.gains[1], self.eps))
        switch, value = both.chunk(2, dim=-1)
        return hidden + self.down.forward(F.silu(switch) * value)

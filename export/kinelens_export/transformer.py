"""A transformer block rearranged for inference: fused projections, and room for int8 and token merging."""

from typing import Any

import torch
from torch import Tensor, nn


class Block(nn.Module):
    """Computes what a transformers `SiglipEncoderLayer` does, until `merges` is raised."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention = layer.self_attn
        self.heads: int = attention.num_heads
        self.attention_norm: nn.LayerNorm = layer.layer_norm1
        self.qkv = nn.Linear(attention.embed_dim, 3 * attention.embed_dim)
        parts = ((attention.q_proj, attention.scale), (attention.k_proj, 1.0), (attention.v_proj, 1.0))
        self.qkv.weight.data = torch.cat([linear.weight * scale for linear, scale in parts])
        self.qkv.bias.data = torch.cat([linear.bias * scale for linear, scale in parts])
        self.attention_out: nn.Linear = attention.out_proj
        self.mlp_norm: nn.LayerNorm = layer.layer_norm2
        self.expand: nn.Linear = layer.mlp.fc1
        self.contract: nn.Linear = layer.mlp.fc2
        self.hidden_scale: nn.Parameter | None = None
        self.merges = 0

    def attend(self, tokens: Tensor, sizes: Tensor | None = None) -> Tensor:
        """`sizes` counts the patches behind each token, so that a merged one draws all their attention."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1))
            for part in self.qkv(self.attention_norm(tokens)).chunk(3, dim=-1)
        )
        logits = query.transpose(1, 2) @ key.permute(0, 2, 3, 1)
        if sizes is not None:
            logits = logits + sizes.log()
        mixed = logits.softmax(dim=-1) @ value.transpose(1, 2)
        update: Tensor = self.attention_out(mixed.transpose(1, 2).flatten(2))
        return tokens + update

    def feed_forward(self, tokens: Tensor) -> Tensor:
        hidden = nn.functional.gelu(self.expand(self.mlp_norm(tokens)), approximate="tanh")
        if self.hidden_scale is not None:
            hidden = hidden * self.hidden_scale
        update: Tensor = self.contract(hidden)
        return tokens + update

    def forward(self, tokens: Tensor) -> Tensor:
        return self.feed_forward(self.attend(tokens))

"""SigLIP's towers as the three graphs of a bundle. Each is built from a transformers `SiglipModel`."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from kinelens_export.token_merging import merge_tokens
from kinelens_export.transformer import Block, Patches, blocks_of

MERGES = (0, 0, 0, 0, 44, 34, 24, 0, 22, 0, 16, 0)
"""Tokens merged away in each layer of a fast trunk, out of 196. Merging any earlier costs more accuracy."""


def _block(layer: Any) -> Block:
    attention = layer.self_attn
    qkv = nn.Linear(attention.embed_dim, 3 * attention.embed_dim)
    parts = ((attention.q_proj, attention.scale), (attention.k_proj, 1.0), (attention.v_proj, 1.0))
    qkv.weight.data = torch.cat([linear.weight * scale for linear, scale in parts])
    qkv.bias.data = torch.cat([linear.bias * scale for linear, scale in parts])
    return Block(
        attention.num_heads,
        (layer.layer_norm1, qkv, attention.out_proj),
        (layer.layer_norm2, layer.mlp.fc1, layer.mlp.fc2),
        "tanh",
    )


class ImageTrunk(nn.Module):
    """(batch, height, width, 3) RGB bytes to a channels-last map with one vector for each patch."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        vision = copy.deepcopy(model.vision_model)
        convolution, positions = vision.embeddings.patch_embedding, vision.embeddings.position_embedding
        self.patches = Patches(convolution, positions.weight, torch.tensor(1 / 127.5), torch.tensor(-1.0))
        self.blocks = nn.ModuleList(_block(layer) for layer in vision.encoder.layers)
        self.norm: nn.LayerNorm = vision.post_layernorm

    def forward(self, pixels: Tensor) -> Tensor:
        tokens, sizes, homes = self.patches(pixels), None, None
        for block in blocks_of(self):
            tokens = block.attend(tokens, sizes)
            if block.merges:
                sizes = torch.ones(self.patches.side**2) if sizes is None else sizes
                merged, sizes, places = merge_tokens(tokens.squeeze(0), sizes, block.merges)
                tokens, homes = merged[None], places if homes is None else places.index_select(0, homes)
            tokens = block.feed_forward(tokens)
        normalised: Tensor = self.norm(tokens)
        # Every patch takes the vector of the token it joined, so the map keeps its shape.
        patches = normalised if homes is None else normalised.index_select(1, homes)
        return torch.unflatten(patches, 1, (self.patches.side, self.patches.side))


class PoolingHead(nn.Module):
    """A map, or a region pooled from one, to a unit-length embedding."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        head = copy.deepcopy(model.vision_model.head)
        attention = head.attention
        by_head = (attention.num_heads, attention.head_dim)
        query_weight, key_weight, value_weight = attention.in_proj_weight.chunk(3)
        query_bias, _, value_bias = attention.in_proj_bias.chunk(3)
        # The one query is constant, so it folds into the keys, and values are projected after pooling.
        query = (query_weight @ head.probe[0, 0] + query_bias).unflatten(
            0, by_head
        ) * attention.head_dim**-0.5
        self.attention = nn.Parameter(torch.einsum("hd,hdc->ch", query, key_weight.unflatten(0, by_head)))
        self.value_weight = nn.Parameter(value_weight.unflatten(0, by_head).transpose(1, 2).contiguous())
        self.value_bias = nn.Parameter(value_bias.clone())
        self.out, self.norm, self.mlp = attention.out_proj, head.layernorm, head.mlp

    def forward(self, features: Tensor) -> Tensor:
        tokens = features.flatten(1, 2)
        pooled = (tokens @ self.attention).transpose(1, 2).softmax(dim=-1) @ tokens
        attended = self.out((pooled[:, :, None] @ self.value_weight).flatten(1) + self.value_bias)
        return nn.functional.normalize(attended + self.mlp(self.norm(attended)), dim=-1)


class TextTower(nn.Module):
    """(batch, length) token ids to unit-length embeddings."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        text = copy.deepcopy(model.text_model)
        self.words: nn.Embedding = text.embeddings.token_embedding
        self.positions: nn.Parameter = text.embeddings.position_embedding.weight
        self.blocks = nn.ModuleList(_block(layer) for layer in text.encoder.layers)
        self.norm, self.head = text.final_layer_norm, text.head

    def forward(self, ids: Tensor) -> Tensor:
        tokens = self.words(ids).float() + self.positions
        for block in self.blocks:
            tokens = block(tokens)
        return nn.functional.normalize(self.head(self.norm(tokens[:, -1:])).squeeze(1), dim=-1)

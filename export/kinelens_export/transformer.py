"""A transformer block rearranged for inference: fused projections, and room for int8 and token merging."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn


class Block(nn.Module):
    """A pre-norm block, until `merges` is raised. Its queries come scaled out of `qkv`."""

    def __init__(
        self,
        heads: int,
        attention: tuple[nn.LayerNorm, nn.Linear, nn.Linear],
        mlp: tuple[nn.LayerNorm, nn.Linear, nn.Linear],
        gelu: Literal["tanh", "none"],
    ) -> None:
        super().__init__()
        self.heads, self.gelu = heads, gelu
        self.attention_norm, self.qkv, self.attention_out = attention
        self.mlp_norm, self.expand, self.contract = mlp
        self.hidden_scale: nn.Parameter | None = None
        self.merges = 0

    def attend(self, tokens: Tensor, sizes: Tensor | None = None, asking: int | None = None) -> Tensor:
        """`sizes` counts the patches behind each token, so that a merged one draws all their attention.

        Only the first `asking` tokens are given back.
        """
        query, key, value = (
            part.unflatten(-1, (self.heads, -1))
            for part in self.qkv(self.attention_norm(tokens)).chunk(3, dim=-1)
        )
        if asking is not None:
            query, tokens = query[:, :asking], tokens[:, :asking]
        logits = query.transpose(1, 2) @ key.permute(0, 2, 3, 1)
        if sizes is not None:
            logits = logits + sizes.log()
        mixed = logits.softmax(dim=-1) @ value.transpose(1, 2)
        update: Tensor = self.attention_out(mixed.transpose(1, 2).flatten(2))
        return tokens + update

    def feed_forward(self, tokens: Tensor) -> Tensor:
        hidden = nn.functional.gelu(self.expand(self.mlp_norm(tokens)), approximate=self.gelu)
        if self.hidden_scale is not None:
            hidden = hidden * self.hidden_scale
        update: Tensor = self.contract(hidden)
        return tokens + update

    def forward(self, tokens: Tensor) -> Tensor:
        return self.feed_forward(self.attend(tokens))


def blocks_of(tower: nn.Module) -> list[Block]:
    return [module for module in tower.modules() if isinstance(module, Block)]


def plan_merges(tower: nn.Module, merges: Sequence[int]) -> None:
    """The plan is stretched or squeezed to the number of blocks."""
    blocks = blocks_of(tower)
    for place, block in enumerate(blocks):
        block.merges = merges[place * len(merges) // len(blocks)]


class Patches(nn.Module):
    """RGB bytes to tokens. Patches do not overlap, so the convolution is a matrix product."""

    def __init__(self, convolution: nn.Conv2d, positions: Tensor, gain: Tensor, offset: Tensor) -> None:
        """It takes in the normalisation too: `gain` times a byte, plus `offset`."""
        super().__init__()
        assert convolution.bias is not None
        self.patch, self.side = convolution.kernel_size[0], round(len(positions) ** 0.5)
        weight = convolution.weight.permute(0, 2, 3, 1)
        self.embed = nn.Linear(3 * self.patch**2, len(weight), bias=False)
        self.embed.weight.data = (weight * gain).flatten(1)
        self.positions = nn.Parameter(positions + convolution.bias + (weight * offset).flatten(1).sum(1))

    def forward(self, pixels: Tensor) -> Tensor:
        rows = pixels.float().reshape(-1, self.side, self.patch, self.side, self.patch * 3)
        tokens: Tensor = self.embed(rows.transpose(2, 3).reshape(-1, self.side**2, self.patch**2 * 3))
        return tokens + self.positions

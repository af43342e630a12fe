"""The default model: a light decoder on three stages of a frozen encoder, with a learned centre bias."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kinelens_export.saliency.smoothing import Smoothing
from kinelens_export.vectors import signed_root

_WIDE, _NARROW, _BIAS_SIDE = 96, 32, 12
_HEADS = 4
_LAST_DROPOUT, _MIDDLE_DROPOUT = 0.5, 0.25
_BLUR = 0.7


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def _spreading(channels: int) -> nn.Module:
    convolution = nn.Conv2d(channels, channels, 5, padding=2, groups=channels, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU())


def _resized(planes: Tensor, side: int) -> Tensor:
    return (
        planes
        if planes.shape[2] == side
        else nn.functional.interpolate(planes, (side, side), mode="bilinear")
    )


class _Rivalry(nn.Module):
    """Attention among the cells: how much one draws the eye depends on what else is in view."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(_WIDE, side, side))
        self.qkv, self.out = nn.Conv2d(_WIDE, 3 * _WIDE, 1), nn.Conv2d(_WIDE, _WIDE, 1)

    def forward(self, planes: Tensor) -> Tensor:
        width, side = _WIDE // _HEADS, planes.shape[2]
        query, key, value = (
            self.qkv(planes + self.positions).reshape(-1, 3 * _HEADS, width, side**2).chunk(3, dim=1)
        )
        shares = ((query * width**-0.5).transpose(2, 3) @ key).softmax(dim=3)
        update: Tensor = self.out((value @ shares.transpose(2, 3)).reshape(-1, _WIDE, side, side))
        return planes + update


class Readout(nn.Module):
    def __init__(self, shapes: Sequence[Sequence[int]]) -> None:
        """`shapes` are those of the square, channels-last maps, the deepest last."""
        super().__init__()
        (fine_side, _, fine), (middle_side, _, middle), (last_side, _, last) = shapes
        # A transformer's maps all have one size, but each cell knows where in it things are.
        self.middle_side, self.side = max(middle_side, 2 * last_side), max(fine_side, 4 * last_side)
        self.last = nn.Sequential(nn.Dropout2d(_LAST_DROPOUT), _layer(last, _WIDE))
        self.middle = nn.Sequential(
            nn.Dropout2d(_MIDDLE_DROPOUT), _layer(middle, _WIDE), nn.Conv2d(_WIDE, _WIDE, 1)
        )
        self.fine, self.scene = nn.Conv2d(fine, _NARROW, 1), nn.Conv2d(_WIDE, _WIDE, 1)
        self.last_block, self.middle_block = (
            nn.Sequential(_spreading(_WIDE), _layer(_WIDE, _WIDE)) for _ in range(2)
        )
        self.rivalry = _Rivalry(last_side)
        self.narrowing = nn.Sequential(nn.ReLU(), _spreading(_WIDE), _layer(_WIDE, _NARROW))
        self.fine_block = nn.Sequential(nn.ReLU(), _spreading(_NARROW), nn.Conv2d(_NARROW, 1, 1))
        self.centre_bias = nn.Parameter(torch.zeros(1, 1, _BIAS_SIDE, _BIAS_SIDE))
        self.smooth = Smoothing(self.side, _BLUR, enlargement=2)

    def forward(self, fine: Tensor, middle: Tensor, squares: Tensor) -> tuple[Tensor]:
        """Gives (batch, 2 x side, 2 x side) densities, with a mean of 1."""
        planes = self.last(signed_root(squares).permute(0, 3, 1, 2))
        planes = planes + self.scene(planes.mean(dim=(2, 3), keepdim=True))
        planes = self.rivalry(planes + self.last_block(planes))
        skip = self.middle(middle.permute(0, 3, 1, 2))
        planes = _resized(planes, self.middle_side) + _resized(skip, self.middle_side)
        planes = self.narrowing(planes + self.middle_block(planes))
        skip = self.fine(fine.permute(0, 3, 1, 2))
        logits = self.fine_block(_resized(planes, self.side) + _resized(skip, self.side))
        shares = (logits + _resized(self.centre_bias, self.side)).flatten(1).softmax(dim=1)
        return (self.smooth(self.side**2 * shares.reshape(-1, self.side, self.side)),)

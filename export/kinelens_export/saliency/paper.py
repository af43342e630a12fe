"""Pan et al.'s two networks, layer for layer. Both regress a map in [-1, 1] from channels-last RGB bytes."""

import torch
from torch import Tensor, nn

from kinelens.errors import UsageError
from kinelens_export.image_encoders import ImageEncoder, Normaliser
from kinelens_export.saliency.smoothing import Smoothing

# Most of a map is dark, so both start there.
_USUAL_LEVEL = -0.8


def _pool(size: int) -> nn.Module:
    return nn.MaxPool2d(size, 2, ceil_mode=True)


class Shallow(nn.Module):
    size, map_size = (96, 96), (48, 48)
    widths = (32, 64, 128, 4608)

    def __init__(self) -> None:
        super().__init__()
        first, second, third, dense = self.widths
        self.layers = nn.Sequential(
            Normaliser([0.0] * 3, [1.0] * 3),
            *(nn.Conv2d(3, first, 5), nn.ReLU(), _pool(2)),
            *(nn.Conv2d(first, second, 3), nn.ReLU(), _pool(3)),
            *(nn.Conv2d(second, third, 3), nn.ReLU(), _pool(3)),
            *(nn.Flatten(), nn.Linear(third * 10 * 10, dense), nn.ReLU()),
        )
        self.output, self.blur = nn.Linear(dense // 2, 48 * 48), Smoothing(48, sigma=3)
        nn.init.zeros_(self.output.weight), nn.init.constant_(self.output.bias, _USUAL_LEVEL)

    def regress(self, pixels: Tensor) -> Tensor:
        maxout = self.layers(pixels).unflatten(1, (-1, 2)).amax(dim=2)
        return torch.reshape(self.output(maxout), (-1, *self.map_size))

    def forward(self, pixels: Tensor) -> Tensor:
        blurred: Tensor = self.blur((self.regress(pixels) + 1) / 2)
        return blurred


class _ResponseNorm(nn.Module):
    """Caffe's LRN across five channels. PyTorch's own exports as a pooling in three dimensions."""

    def forward(self, planes: Tensor) -> Tensor:
        squares, channels = nn.functional.pad(planes * planes, (0, 0, 0, 0, 2, 2)), planes.shape[1]
        total = sum((squares[:, first : first + channels] for first in range(1, 5)), squares[:, :channels])
        roots = (1 + 1e-4 / 5 * total).sqrt()
        return planes / (roots * roots.sqrt())


class Deep(nn.Module):
    size = map_size = (240, 320)
    widths = (96, 256, 512, 512, 512, 256, 128, 32)

    def __init__(self) -> None:
        super().__init__()
        # It takes 2 / 255 of each byte's distance from a mean. The paper lists these in BGR order.
        self.normalise = Normaliser([118 / 255, 110 / 255, 100 / 255], [0.5] * 3)
        widths, kernels = (3, *self.widths, 1), (7, 5, 3, 5, 5, 7, 11, 11, 13)
        self.convolutions = [
            nn.Conv2d(a, b, k, padding=k // 2) for a, b, k in zip(widths, widths[1:], kernels, strict=False)
        ]
        for convolution in self.convolutions:
            nn.init.kaiming_normal_(convolution.weight), nn.init.zeros_(convolution.get_parameter("bias"))
        first, second, *middle, last = self.convolutions
        nn.init.zeros_(last.weight), nn.init.constant_(last.get_parameter("bias"), _USUAL_LEVEL)
        enlarge, ramp = nn.ConvTranspose2d(1, 1, 8, 4, 2, bias=False), 1 - (torch.arange(8) - 3.5).abs() / 4
        enlarge.weight.data[:] = ramp[:, None] * ramp
        self.layers = nn.Sequential(
            *(first, nn.ReLU(), _ResponseNorm(), _pool(3)),
            *(second, nn.ReLU(), _pool(3)),
            *(layer for convolution in middle for layer in (convolution, nn.ReLU())),
            *(last, enlarge),
        )

    def regress(self, pixels: Tensor) -> Tensor:
        return torch.squeeze(self.layers(self.normalise(pixels)), 1)

    def forward(self, pixels: Tensor) -> Tensor:
        return (128 * self.regress(pixels) + 127).clamp(0.0, 255.0) / 255

    @torch.no_grad()
    def start_from(self, encoder: ImageEncoder) -> None:
        """Puts a classifier's first three convolutions into ours, which may be larger."""
        gain, given = encoder.normalise.gain / self.normalise.gain, 3
        offset = encoder.normalise.offset - gain * self.normalise.offset
        theirs = _first_convolutions(encoder.network)
        for ours, (weight, bias) in zip(
            self.convolutions[:3], theirs + [(torch.empty(0, 0, 0, 0),) * 2] * 3, strict=False
        ):
            outputs, inputs, side, _ = weight.shape
            margin, is_odd = divmod(ours.kernel_size[0] - side, 2)
            if inputs != given or outputs > ours.out_channels or margin < 0 or is_odd:
                raise UsageError(
                    f"The first three convolutions of {encoder.spec.name} do not fit into 96 of 7 x 7, "
                    "256 of 5 x 5 and 512 of 3 x 3. Choose a VGG or resnet18.a1_in1k."
                )
            if ours is self.convolutions[0]:
                weight, bias = weight * gain, bias + (weight * offset).sum(dim=(1, 2, 3))
            padding = (*[margin] * 4, 0, ours.in_channels - inputs)
            ours.weight[:outputs], ours.get_parameter("bias")[:outputs] = (
                nn.functional.pad(weight, padding),
                bias,
            )
            given = outputs


def _first_convolutions(network: nn.Module) -> list[tuple[Tensor, Tensor]]:
    """Their weights and biases, with any batch norm folded in."""
    layers = [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    folded = [
        nn.utils.fuse_conv_bn_eval(layer, following) if isinstance(following, nn.BatchNorm2d) else layer
        for layer, following in zip(layers[:6], [*layers[1:], None], strict=False)
        if isinstance(layer, nn.Conv2d)
        and (
            following is None or getattr(following, "num_features", layer.out_channels) == layer.out_channels
        )
    ]
    return [(own.weight, torch.zeros(len(own.weight)) if own.bias is None else own.bias) for own in folded]

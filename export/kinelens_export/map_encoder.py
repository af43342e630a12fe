"""The encoder that people and saliency share: an image encoder that also gives its maps."""

from torch import Tensor, nn

from kinelens.bundle import Bundle
from kinelens.encoder import POOLED
from kinelens.media.scaling import Picture
from kinelens_export.encoder_export import Report, exported_network
from kinelens_export.image_encoders import ImageEncoder
from kinelens_export.sample_media import sample_pictures

SHARED_SIZE = 384


class MapEncoder(nn.Module):
    """The pooled vector, then the maps. The last holds signed squares, whose mean favours strong cells."""

    def __init__(self, encoder: ImageEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        *earlier, last = self.encoder.maps(pixels)
        # Engines fuse these with the last convolution only if they come before the transpose.
        planes = last.permute(0, 3, 1, 2)
        squares = (planes * planes.abs()).permute(0, 2, 3, 1)
        return planes.mean(dim=(2, 3)), *earlier, squares


def exported_maps(encoder: ImageEncoder, report: Report) -> Bundle:
    def examples() -> list[Picture]:
        first, *_, last = sample_pictures(encoder.spec.size)
        return [first, last]

    names = [POOLED, "fine", "middle", "squares"]
    return exported_network("map_encoder", encoder, MapEncoder(encoder), names, examples, report)

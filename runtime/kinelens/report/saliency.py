"""A heat map on a picture."""

from dataclasses import replace

import numpy as np
from PIL import Image

from kinelens.heat import Heat
from kinelens.report.pictures import Shot, address_of

LEGEND = "the warmer a place, the more viewers will look there; point at a picture to see it bare"
_SIDE = 128
# From a dark veil, through clear blue, to red and pale yellow: red, green, blue and opacity at each level.
_LEVELS = (0, 0.06, 0.2, 0.45, 0.75, 1)
_COLOURS = (
    (0, 0, 20, 120),
    (20, 20, 120, 90),
    (130, 30, 170, 90),
    (235, 60, 60, 125),
    (255, 170, 20, 150),
    (255, 250, 170, 165),
)


def overlay(heat: Heat) -> Image.Image:
    """A small square, to be stretched over the picture."""
    levels = replace(heat, width=_SIDE, height=_SIDE).drawn()
    channels = [np.interp(levels, _LEVELS, channel) for channel in zip(*_COLOURS, strict=True)]
    return Image.fromarray(np.stack(channels, axis=2).astype(np.uint8))


def drawn(shot: Shot) -> tuple[str, str, str]:
    """What goes on the picture, in its caption, and below that."""
    heat, size = shot.seen.heat, f'width="{shot.width}" height="{shot.height}"'
    assert heat is not None
    image = (
        f'<image class="heat" {size} preserveAspectRatio="none" href="{address_of(overlay(heat), "png")}"/>'
    )
    return image, "<span>peak at {}, {}</span>".format(*heat.peak), ""

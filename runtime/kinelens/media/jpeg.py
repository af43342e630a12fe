"""Decodes a colour JPEG straight into an array, and turns it without moving a pixel.

Pillow's usual way copies the pixels three times, which takes a large photo as long as decoding it.
"""

import os
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from kinelens.media.scaling import Picture

# By EXIF orientation: whether to transpose, then the direction of rows and of columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
# More than the largest picture takes. Phones append whole videos to theirs.
_MOST_BYTES = 1 << 30


def turn_of(image: Image.Image) -> tuple[bool, int, int]:
    return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), (False, 1, 1))


def rgb_as_displayed(jpeg: Any) -> Picture:
    """Of an open file, at the size of its draft."""
    pixels = np.empty((jpeg.height, jpeg.width, 4), np.uint8)
    target = Image.frombuffer("RGBX", jpeg.size, pixels, "raw", "RGBX", 0, 1)
    jpeg.fp.seek(0)
    content = jpeg.fp.read(min(os.fstat(jpeg.fp.fileno()).st_size, _MOST_BYTES))
    target.frombytes(content, "jpeg", (*jpeg.tile[0][3], *jpeg.decoderconfig))
    # Once Pillow has made an image writable, it is a copy.
    stored = pixels if target.readonly else np.asarray(target)
    transposed, row_step, column_step = turn_of(jpeg)
    return (stored.swapaxes(0, 1) if transposed else stored)[::row_step, ::column_step, :3]

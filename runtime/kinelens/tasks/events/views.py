"""What a stream sees of a photo: all of it, or the paper's crops."""

import numpy as np

from kinelens.media.images import Photo
from kinelens.media.scaling import Picture

# The paper cuts 224 pixels from an image whose short side is 256, 384 or 512.
_SHARES = (224 / 256, 224 / 384, 224 / 512)
_PLACES = ((0.5, 0.5), (0, 0), (1, 0), (0, 1), (1, 1))


def crop_boxes(photo: Photo) -> list[list[float]]:
    """Squares at the centre and the corners, from the largest scale down."""
    boxes = []
    for side in (share * min(photo.width, photo.height) for share in _SHARES):
        corners = ((across * (photo.width - side), down * (photo.height - side)) for across, down in _PLACES)
        boxes += [[x, y, min(x + side, photo.width), min(y + side, photo.height)] for x, y in corners]
    return boxes


def views_of(photo: Photo, side: int, crops: int) -> Picture:
    """(crops, side, side, 3). With more than one, the second half mirrors the first."""
    if crops == 1:
        return photo.view(photo.box, side, side)[None]
    views = np.stack([photo.view(box, side, side) for box in crop_boxes(photo)[: crops // 2]])
    return np.concatenate([views, views[:, :, ::-1]])

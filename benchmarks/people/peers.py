"""What a user would write with PyTorch: a crop for each box; and transformers' DETR."""

from typing import Any

import numpy as np
import timm
import torch
import transformers
from PIL import Image
from torch import Tensor

from kinelens.defaults import DETECTOR_NAME, ENCODER
from kinelens.media.scaling import Picture
from kinelens.tasks.people.boxes import Boxes, strips
from kinelens_export.image_encoders import Normaliser

_SIDE, _ACTIONS, _BATCH = 224, 40, 8


def _crops(image: Image.Image, boxes: list[Any]) -> Tensor:
    crops = (image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, box) for box in boxes)
    return torch.from_numpy(np.stack([np.asarray(crop) for crop in crops]))


class EagerCrops:
    """Four crops a person and the image, channels-last, then a linear layer."""

    def __init__(self) -> None:
        network: Any = timm.create_model(ENCODER, pretrained=True).eval()
        self._network = network.to(memory_format=torch.channels_last)
        config = self._network.pretrained_cfg
        self._normalise = Normaliser(config["mean"], config["std"])
        self._linear = torch.nn.Linear(5 * self._network.num_features, _ACTIONS)

    @torch.inference_mode()
    def __call__(self, image: Image.Image, people: Boxes) -> Any:
        boxes = np.concatenate([people[:, None], strips(people)], axis=1).reshape(-1, 4).tolist()
        pictures = self._normalise(_crops(image, [*map(tuple, boxes), None]))
        # A crowd's crops in one batch would fall out of the cache.
        maps = map(self._network.forward_features, pictures.split(_BATCH))
        features = torch.cat([own.mean(dim=(2, 3)) for own in maps])
        both = torch.hstack([features[:-1].reshape(len(people), -1), features[-1:].expand(len(people), -1)])
        return self._linear(both).softmax(dim=1).tolist()


class EagerDetr:
    def __init__(self) -> None:
        self._network = transformers.AutoModelForObjectDetection.from_pretrained(DETECTOR_NAME).eval()
        self._network.to(memory_format=torch.channels_last)
        self._processor = transformers.AutoImageProcessor.from_pretrained(DETECTOR_NAME)

    @torch.inference_mode()
    def __call__(self, picture: Picture, side: int | None) -> tuple[Boxes, Boxes]:
        """The boxes and scores of people. Without a `side`, the picture has the processor's own size."""
        size = {"size": {"height": side, "width": side}} if side else {}
        output = self._network(**self._processor(Image.fromarray(picture), return_tensors="pt", **size))
        (found,) = self._processor.post_process_object_detection(output, 0.0, [picture.shape[:2]])
        people = found["labels"] == self._network.config.label2id["person"]
        return found["boxes"][people].double().numpy(), found["scores"][people].double().numpy()

"""Each training person's boxes as vectors, through the runtime's own views and kernels."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from kinelens.backends import reference_backend
from kinelens.bundle import Bundle
from kinelens.evaluation.people.labels import LabelledImage
from kinelens.manifest import Design
from kinelens.media.images import Photo
from kinelens.network import Floats, Network
from kinelens.tasks.people.boxes import mirrored
from kinelens.tasks.people.loading import make_looker
from kinelens.tasks.people.networks import AT_ONCE
from kinelens.tasks.people.pooling import PoolingLooker
from kinelens.tasks.people.sight import Looker, Sight
from kinelens.tasks.people.views import own_views
from kinelens.training import TrainingOptions
from kinelens_export.passes import each_encoded
from kinelens_export.people.checkpoint import Networks
from kinelens_export.people.classifier import describe_regions
from kinelens_export.people.encoders import loaded


def _on_arrays(function: Callable[..., Sequence[Tensor]]) -> Network:
    @torch.no_grad()
    def run(*arrays: Floats) -> list[Floats]:
        return [output.contiguous().numpy() for output in function(*map(torch.from_numpy, arrays))]

    return run


def describing_looker(
    design: Design, bundles: Mapping[str, Bundle], networks: Networks, side: int, threads: int | None
) -> Looker:
    """Its values are what the classifier's linear layer is given."""
    backend = reference_backend(threads)
    finders: dict[str, nn.Module] = networks.eval().part_finders()
    graphs = {name: _on_arrays(module) for name, module in finders.items()}
    squared = networks.classifier.squared
    graphs["people_classifier"] = _on_arrays(lambda *inputs: [describe_regions(*inputs, squared=squared)])
    encoders = loaded(bundles, backend, 1 if design.views == "warped" else design.regions * AT_ONCE)
    return make_looker(backend.device, design, side, encoders, graphs, networks.arrays())


def sights_of(looker: Looker, image: LabelledImage, design: Design) -> list[Sight]:
    """The image as it is comes first. Unless the model is the paper's, it is also mirrored; and people who
    would share a view are also seen in one of their own, as they are when they are small."""
    photo, people = Photo(image.path), image.boxes
    if design.views == "warped":
        return [looker.look(photo, people)]
    assert isinstance(looker, PoolingLooker)
    sides = [(photo, people), (Photo(photo.pixels()[:, ::-1]), mirrored(people, photo.width))]
    sights = [looker.look(*side) for side in sides]
    if design.views == "shared":
        whole = np.array(photo.box, np.float64)
        sights += [looker.look(own, boxes, views=own_views(boxes, whole)) for own, boxes in sides]
    return sights


def extract(
    looker: Looker, images: Sequence[LabelledImage], design: Design, options: TrainingOptions
) -> tuple[Tensor, Sight]:
    """(copies, people, features), and the regions of the first copy."""
    values, firsts, lanes = [], [], torch.get_num_threads()
    # Each lane would otherwise start a team of threads for the few small layers that PyTorch runs.
    torch.set_num_threads(1)
    for sights in each_encoded(images, lambda image: sights_of(looker, image, design), lanes, options):
        values.append(np.stack([sight.values for sight in sights]))
        firsts.append(sights[0]._replace(values=sights[0].values[:, :0].copy()))
    torch.set_num_threads(lanes)
    return torch.from_numpy(np.concatenate(values, axis=1)), Sight(
        *map(np.concatenate, zip(*firsts, strict=True))
    )

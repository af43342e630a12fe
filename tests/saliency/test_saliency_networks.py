import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from torch import nn

from kinelens.errors import UsageError
from kinelens.heat import Heat
from kinelens_export.checkpoints import load_weights, read_config
from kinelens_export.image_encoders import EncoderSpec, ImageEncoder, build_encoder
from kinelens_export.saliency import shipped
from kinelens_export.saliency.checkpoint import Config, build_network
from kinelens_export.saliency.paper import Deep, Shallow
from kinelens_export.saliency.smoothing import Smoothing


@pytest.mark.parametrize(
    ("kind", "parameters", "shapes"),
    [
        (
            Shallow,
            64_392_512,
            [
                (32, 92, 92),
                (32, 46, 46),
                (64, 44, 44),
                (64, 22, 22),
                (128, 20, 20),
                (128, 10, 10),
                (4608,),
                (2304,),
            ],
        ),
        (
            Deep,
            25_806_209,
            [
                (96, 240, 320),
                (96, 120, 160),
                (256, 120, 160),
                (256, 60, 80),
                *((c, 60, 80) for c in (512, 512, 512, 256, 128, 32, 1)),
                (1, 240, 320),
            ],
        ),
    ],
)
def test_the_papers_networks_have_the_published_shapes_and_sizes(kind, parameters, shapes):
    with torch.device("meta"):
        network, seen = kind(), []
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.Linear | nn.ConvTranspose2d):
                layer.register_forward_hook(lambda _, __, output: seen.append(tuple(output.shape[1:])))
        assert network(torch.zeros(1, *kind.size, 3)).shape == (1, *kind.map_size)
    assert (seen, sum(own.numel() for own in network.parameters())) == (shapes, parameters)


def test_the_response_norm_is_pytorchs():
    with torch.device("meta"):
        norm = Deep().layers[2]
    planes = 100 * torch.rand(1, 9, 3, 3)
    torch.testing.assert_close(norm(planes), nn.functional.local_response_norm(planes, 5))


@torch.no_grad()
def test_the_deep_network_starts_with_a_classifiers_first_three_layers():
    theirs = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU())
    theirs += nn.Sequential(nn.Conv2d(4, 6, 5, padding=2), nn.ReLU(), nn.Conv2d(6, 5, 1))
    theirs[1].running_mean.normal_()
    spec = EncoderSpec("theirs", "timm", "{}", 32, [0.4, 0.5, 0.6], [0.2, 0.3, 0.25])
    (deep := Deep()).start_from(encoder := ImageEncoder(spec, theirs))
    pixels, (first, second, third) = torch.randint(256, (1, 16, 16, 3)), deep.convolutions[:3]
    ours = third(second(first(deep.normalise(pixels)).relu()).relu())
    torch.testing.assert_close(
        ours[:, :5, 4:-4, 4:-4], theirs(encoder.normalise(pixels))[..., 4:-4, 4:-4], atol=1e-4, rtol=0
    )
    with pytest.raises(UsageError, match="do not fit"):
        deep.start_from(ImageEncoder(spec, timm.create_model("mobilenetv3_small_050")))


def test_the_shallow_networks_blur_is_scipys():
    maps = torch.rand(1, 48, 48)
    np.testing.assert_allclose(Smoothing(48, 3)(maps)[0], ndimage.gaussian_filter(maps[0], 3), atol=1e-4)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from(["modern", "shallow"]))
def test_a_map_is_enlarged_as_pytorch_does_it_at_any_size(width, height, arch):
    grid = torch.rand(12, 16, generator=torch.Generator().manual_seed(width))
    wanted = nn.functional.interpolate(grid[None, None], (height, width), mode="bilinear")[0, 0]
    wanted -= wanted.min() * (arch == "shallow")
    drawn = Heat(grid.numpy(), width, height, arch).drawn()
    np.testing.assert_allclose(drawn, wanted / wanted.max().clamp(min=1e-9), atol=1e-4)
    assert drawn.dtype == np.float32 and 0 <= drawn.min() <= drawn.max() <= 1


def test_the_deep_networks_map_is_blurred_after_resizing():
    (grid := np.zeros((9, 9), np.float32))[4, 4] = 0.5
    np.testing.assert_allclose(
        Heat(grid, 9, 9, "deep").drawn()[4, 2:7], np.array([1, 4, 6, 4, 1]) / 6, atol=1e-5
    )
    assert not Heat(0 * grid, 1, 5, "deep").drawn().any()


def test_the_shipped_readout_fits_its_encoder_and_leans_to_the_centre():
    config = read_config(shipped.FOLDER, Config)
    load_weights(
        shipped.FOLDER, {"saliency": (network := build_network("modern", build_encoder(config.encoder)))}
    )
    bias = network.centre_bias[0, 0]
    assert len(config.images) == 400 and bias[4:8, 4:8].mean() > bias.mean() + 0.1

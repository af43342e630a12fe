"""Image encoders for training: any timm model, or SigLIP, by name or from a folder."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from kinelens.errors import BundleError, UsageError
from kinelens_export.checkpoints import weights_of
from kinelens_export.find.reference import HUB_NAME

# Two views at this size cost what one does at the usual 224 pixels.
_SIZE = 160
_SMALLEST, _LARGEST = 32, 1024
# DINOv2's own 518 pixels cost seven times what 224 do.
_LARGEST_USUAL, _TRANSFORMER_SIZE = 384, 224


@dataclass(frozen=True)
class EncoderSpec:
    """All but the weights. It is enough to build the encoder again, offline."""

    name: str
    library: Literal["timm", "siglip"]
    arguments: str  # JSON
    size: int
    mean: list[float]
    std: list[float]


class Normaliser(nn.Module):
    """Channels-last bytes to what a PyTorch vision model takes."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        means, deviations = torch.tensor(mean)[:, None, None], torch.tensor(std)[:, None, None]
        self.gain: Tensor = nn.Buffer(1 / (255 * deviations), persistent=False)
        self.offset: Tensor = nn.Buffer(-means / deviations, persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # TensorRT does nothing with bytes but cast them.
        return pixels.float().permute(0, 3, 1, 2) * self.gain + self.offset


class ImageEncoder(nn.Module):
    """(batch, size, size, 3) RGB bytes to one vector for each picture."""

    def __init__(self, spec: EncoderSpec, network: Any) -> None:
        super().__init__()
        self.spec, self.network = spec, network
        self.normalise = Normaliser(spec.mean, spec.std)
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        pictures = self.normalise(pixels)
        if self.spec.library == "siglip":
            return nn.functional.normalize(self.network(pixel_values=pictures).pooler_output, dim=-1)
        features = self.network.forward_features(pictures)
        # The mean of the last map, where there is one: the layers after it belong to ImageNet's classes.
        if features.ndim == 4:
            return torch.as_tensor(features.mean(dim=(1, 2) if _is_channels_last(self.network) else (2, 3)))
        return torch.as_tensor(self.network.forward_head(features, pre_logits=True))

    def maps(self, pixels: Tensor, count: int = 3) -> list[Tensor]:
        """Channels-last, the deepest last: a timm model's last `count` stages, or SigLIP's tokens."""
        pictures = self.normalise(pixels)
        if self.spec.library == "siglip":
            tokens = self.network(pixel_values=pictures).last_hidden_state
            return [tokens.unflatten(1, (self.spec.size // self.network.config.patch_size, -1))]
        stages = self.network.forward_intermediates(
            pictures, indices=count, norm=True, intermediates_only=True
        )
        return [stage.permute(0, 2, 3, 1) for stage in stages]

    def identity(self) -> str:
        """Changes with anything that changes the features."""
        described = json.dumps({**asdict(self.spec), "name": ""}).encode()
        return hashlib.sha256(described + weights_of(self)).hexdigest()[:16]

    def as_siglip(self) -> Any:
        return SimpleNamespace(vision_model=self.network)


def map_shapes(encoder: ImageEncoder, height: int, width: int, count: int = 3) -> list[tuple[int, ...]]:
    """Refuses an encoder that gives no maps at this size."""
    try:
        with torch.no_grad():
            maps = encoder.maps(torch.zeros(1, height, width, 3, dtype=torch.uint8), count)
        return [tuple(own.shape[1:]) for own in maps]
    except (AttributeError, AssertionError, RuntimeError, TypeError, ValueError, IndexError):
        raise UsageError(
            f"{encoder.spec.name} gives no feature maps for {width} x {height} pixels. Choose a "
            "convolutional encoder, such as resnet18.a1_in1k."
        ) from None


def _is_channels_last(network: nn.Module) -> bool:
    return getattr(network, "output_fmt", None) == "NHWC"


def check_size(size: int | None, what: str) -> None:
    if size is not None and not (isinstance(size, int) and _SMALLEST <= size <= _LARGEST):
        raise UsageError(f"The {what} size must be from {_SMALLEST} to {_LARGEST} pixels, not {size!r}.")


def load_encoder(
    source: str, size: int | None, usual_size: Callable[[int], int] = lambda own: min(own, _SIZE)
) -> ImageEncoder:
    """`source` is a folder as timm or transformers saves one, a timm name, or "siglip" or its hub name."""
    check_size(size, "image")
    with loading(source, "encoder") as folder:
        name = folder.resolve().name if folder else source
        if folder:
            is_siglip = "siglip" in json.loads((folder / "config.json").read_bytes()).get("model_type", "")
        else:
            is_siglip = source.lower() == "siglip" or source.startswith("google/siglip")
        if is_siglip:
            return _load_siglip(str(folder) if folder else source if "/" in source else HUB_NAME, name, size)
        return _load_timm(f"local-dir:{folder}" if folder else _timm_name(source), name, size, usual_size)


@contextmanager
def loading(source: str, what: str) -> Iterator[Path | None]:
    """Gives the folder that `source` names, if any, and explains whatever goes wrong in loading it."""
    local = (folder := Path(source).expanduser()).is_dir()
    if not local and source.startswith((".", "/", "~")):
        raise UsageError(f"The {what}'s folder {source} does not exist. Check the path.")
    try:
        yield folder if local else None
    except UsageError:
        raise
    except Exception as error:  # both libraries pass on whatever their file and HTTP libraries raise
        advice = (
            "It should hold config.json and the weights, as timm or transformers saves them."
            if local
            else "Check its name and the network, or give a folder that holds a copy."
        )
        reason = (
            error.strerror
            if local and isinstance(error, OSError) and error.strerror
            else type(error).__name__
        )
        raise BundleError(f"The {what} {source} could not be loaded ({reason}). {advice}") from None


def build_encoder(spec: EncoderSpec) -> ImageEncoder:
    """With random weights. Raises ValueError for an architecture that is not installed."""
    arguments = json.loads(spec.arguments)
    if spec.library == "siglip":
        import transformers

        return ImageEncoder(
            spec, transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**arguments))
        )
    import timm

    # timm.create_model would also take addresses and paths from these arguments.
    if not timm.is_model(architecture := arguments.pop("architecture")):
        raise ValueError(f"timm {timm.__version__} has no model called {architecture!r}")
    return ImageEncoder(spec, timm.model_entrypoint(architecture)(pretrained=False, **arguments))


def _timm_name(source: str) -> str:
    import timm

    name = source.removeprefix("hf-hub:").removeprefix("timm/")
    if "/" in name:
        return f"hf-hub:{name}"
    if not timm.is_model(name):
        raise UsageError(
            f"There is no folder or timm model called {source!r}. Give a name that timm.list_models() "
            "has, such as resnet18.a1_in1k, or siglip."
        )
    return name


def _load_timm(source: str, name: str, size: int | None, usual_size: Callable[[int], int]) -> ImageEncoder:
    import timm

    network: Any = timm.create_model(source, pretrained=True, num_classes=0)
    config = network.pretrained_cfg
    own = config["input_size"][-1]
    arguments = {
        **getattr(network, "_model_args", {}),
        "architecture": config["architecture"],
        "num_classes": 0,
    }
    if isinstance(network, timm.models.VisionTransformer) and hasattr(network.patch_embed, "grid_size"):
        size = arguments["img_size"] = _resize_transformer(network, size, name)
    else:
        size = _checked_size(size, own, name) if config.get("fixed_input_size") else size or usual_size(own)
    spec = EncoderSpec(name, "timm", json.dumps(arguments), size, list(config["mean"]), list(config["std"]))
    return ImageEncoder(spec, network)


def _resize_transformer(network: Any, wanted: int | None, name: str) -> int:
    patch, own = network.patch_embed.patch_size[0], network.patch_embed.img_size[0]
    size: int = wanted or (own if own <= _LARGEST_USUAL else _TRANSFORMER_SIZE // patch * patch)
    if size % patch:
        raise UsageError(f"{name} has patches of {patch} pixels. Make the image size a multiple of that.")
    network.set_input_size((size, size))
    return size


def _load_siglip(source: str, name: str, size: int | None) -> ImageEncoder:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    network = transformers.SiglipVisionModel.from_pretrained(
        source, dtype=torch.float32, use_safetensors=True
    )
    size = _checked_size(size, network.config.image_size, name)
    arguments = {
        k: v for k, v in network.config.to_diff_dict().items() if not k.startswith(("_", "transformers"))
    }
    return ImageEncoder(
        EncoderSpec(name, "siglip", json.dumps(arguments), size, [0.5] * 3, [0.5] * 3), network
    )


def _checked_size(wanted: int | None, own: int, name: str) -> int:
    if wanted not in (None, own):
        raise UsageError(f"{name} works only at {own} pixels. Leave out the image size.")
    return own

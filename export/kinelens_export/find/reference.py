"""SigLIP exactly as transformers runs it: what every exported graph is compared with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kinelens.errors import BundleError
from kinelens.media.scaling import Picture

HUB_NAME = "google/siglip-base-patch16-224"
_FILES = ("config.json", "model.safetensors", "spiece.model")


class ReferenceModel:
    def __init__(self, folder: Path | None) -> None:
        """Loads from `folder`, or from the Hugging Face hub if that is None."""
        import transformers

        transformers.logging.set_verbosity_error()
        source = folder or _download()
        if missing := [name for name in _FILES if not (source / name).is_file()]:
            raise BundleError(f"{source} has no {missing[0]}. It should hold the files of {HUB_NAME}.")
        transformers.logging.disable_progress_bar()
        self.model: Any = transformers.SiglipModel.from_pretrained(
            source, dtype=torch.float32, use_safetensors=True
        )
        self.model.eval().requires_grad_(False)
        self.weights_path, self.tokenizer_path = source / "model.safetensors", source / "spiece.model"
        self.image_size: int = self.model.config.vision_config.image_size
        self.text_length: int = self.model.config.text_config.max_position_embeddings

    def see(self, pictures: Sequence[Picture]) -> tuple[Tensor, Tensor]:
        """The pictures' channels-last maps and unit-length embeddings."""
        pixels = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 127.5 - 1
        output = self.model.vision_model(pixel_values=pixels)
        side = self.image_size // self.model.config.vision_config.patch_size
        maps = output.last_hidden_state.unflatten(1, (side, side))
        return maps, torch.nn.functional.normalize(output.pooler_output, dim=-1)

    def read(self, ids: Tensor) -> Tensor:
        return torch.nn.functional.normalize(self.model.text_model(input_ids=ids).pooler_output, dim=-1)


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        paths = [Path(hf_hub_download(HUB_NAME, name)) for name in _FILES]
    except Exception as error:  # the hub client passes on whatever its HTTP library raises
        raise BundleError(
            f"{HUB_NAME} could not be downloaded from huggingface.co ({type(error).__name__}). Check the "
            "network, or set KINELENS_FIND_WEIGHTS to a folder that holds a copy."
        ) from None
    return paths[0].parent

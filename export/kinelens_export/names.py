"""What the names of labels look for, as a start for a classifier on SigLIP."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from kinelens.errors import UsageError
from kinelens.network import Floats
from kinelens.text import Tokenizer
from kinelens_export.find.reference import HUB_NAME, ReferenceModel


def read_names(encoder: str, prompts: Sequence[Sequence[str]]) -> Floats | None:
    """For each label's prompts, a vector that gives logits, if this SigLIP comes with its text tower."""
    folder = Path(encoder).expanduser()
    if not ((folder / "spiece.model").is_file() or encoder.lower() in ("siglip", HUB_NAME)):
        return None
    reference = ReferenceModel(folder if folder.is_dir() else None)
    tokenize = Tokenizer(reference.tokenizer_path, reference.text_length)
    try:
        ids = np.stack([tokenize(prompt) for own in prompts for prompt in own])
    except UsageError:  # labels need not be English
        return None
    vectors = torch.cat([reference.read(batch) for batch in torch.from_numpy(ids).split(16)])
    means = torch.nn.functional.normalize(vectors.unflatten(0, (len(prompts), -1)).sum(dim=1), dim=1)
    return np.asarray(reference.model.logit_scale.exp() * means)

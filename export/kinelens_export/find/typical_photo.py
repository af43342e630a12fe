"""The mean embedding of varied photographs, which tells each phrase's usual score.

`python -m kinelens_export.find.typical_photo FOLDER` computes it again. The stored one comes from the first
400 pictures, by name, of OSIE (Xu, Jiang, Wang, Kankanhalli and Zhao 2014; MIT licence).
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from kinelens_export.find.reference import ReferenceModel

STORED = Path(__file__).with_suffix(".npy")
_PICTURES = 400


def main(folder: Path) -> None:
    reference = ReferenceModel(None)
    size = (reference.image_size, reference.image_size)
    embeddings = []
    for path in sorted(folder.rglob("*.jpg"))[:_PICTURES]:
        with Image.open(path) as image:
            embeddings.append(reference.see([np.asarray(image.convert("RGB").resize(size))])[1])
    np.save(STORED, torch.cat(embeddings).mean(dim=0).numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))

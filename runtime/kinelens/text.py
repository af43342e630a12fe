"""Turns phrases into the token ids that SigLIP's text tower reads."""

import string
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kinelens.errors import BackendError, BundleError, UsageError

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


def plain_words(phrase: str) -> list[str]:
    """The phrase as SigLIP saw text in training: lower case, with no punctuation."""
    # Labels such as "riding_a_bike" are several words; dropping the joiner would fuse them.
    spaced = phrase.lower().replace("_", " ").replace("-", " ").replace("\u2019", "")
    return spaced.translate(_WITHOUT_PUNCTUATION).split()


class Tokenizer:
    def __init__(self, model_path: Path, length: int) -> None:
        try:
            import sentencepiece
        except ImportError:
            raise BackendError(
                'Reading phrases needs sentencepiece. In the kinelens folder, run: pip install ".[cpu]"'
            ) from None
        try:
            self._pieces = sentencepiece.SentencePieceProcessor()
            self._pieces.load_from_serialized_proto(model_path.read_bytes())
            if self._pieces.eos_id() < 0:
                raise ValueError
        except (RuntimeError, ValueError):
            raise BundleError(f"{model_path} is not a whole tokenizer. Copy the model again.") from None
        self._length = length

    def __call__(self, phrase: str) -> NDArray[np.int64]:
        ids = self._pieces.encode(" ".join(plain_words(phrase)))
        if len(ids) >= self._length:
            raise UsageError(
                f"The phrase is too long for the model ({len(ids)} tokens, at most {self._length - 1}): "
                f"{phrase[:80]!r}. Shorten it."
            )
        if self._pieces.unk_id() in ids:
            raise UsageError(f"The model cannot read some characters of {phrase!r}. Write it in English.")
        return np.array(ids + [self._pieces.eos_id()] * (self._length - len(ids)), np.int64)

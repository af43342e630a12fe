"""Deals images into folds for cross-validation."""

from collections.abc import Mapping, Sequence

from kinelens.cache import digest

FOLDS = 5


def deal(labels: Mapping[str, Sequence[str]], seed: int) -> dict[str, int]:
    """Label by label, so that the folds are alike. Images go by their content, so copies stay together."""
    dealt = sorted(labels, key=lambda content: (list(labels[content]), digest([seed, content])))
    return {content: place % FOLDS for place, content in enumerate(dealt)}

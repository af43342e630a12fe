"""A model of events from words alone. docs/events.md gives the method."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch

from kinelens.baking import Order, finish, phrase_reader
from kinelens.bundle import Bundle, write_bundle
from kinelens.defaults import EVENTS, IMAGE_FPS
from kinelens.errors import UsageError
from kinelens.evaluation.events.labels import BACKGROUND, is_background, words_in
from kinelens.manifest import EventsTask
from kinelens.network import Floats
from kinelens.tasks.locate.phrases import prompt_for, similarities
from kinelens.tasks.locate.reader import PhraseReader
from kinelens_export.encoder_export import for_crops
from kinelens_export.events.head import Head, Term
from kinelens_export.events.occasions import NOT_OCCASIONS, OCCASIONS
from kinelens_export.quiet import borrowed_torch

# A rival that is this like a label is the same thing in other words.
_SYNONYM = 0.5
# In logits. Rivals are many, and each fits a few photos of any occasion.
_THING_HANDICAP, _OCCASION_HANDICAP = 2.0, 3.0


def prompts_for(label: str) -> list[str]:
    return [words_in(label), prompt_for(words_in(label))]


def bake_events(source: Bundle, labels: Mapping[str, str], order: Order) -> None:
    """`source` has SigLIP's two towers. Each label comes with its words. One may name the background."""
    occasions = {label: words for label, words in labels.items() if not is_background(label)}
    background, *more = [label for label in labels if label not in occasions] or [BACKGROUND]
    if more or not occasions:
        raise UsageError('Give some occasions, as in "wedding", and at most one name for the background.')
    reader = phrase_reader(source, order)
    own, centre = _vectors(reader, occasions.values()), reader.background.vocabulary.mean(axis=0)
    others = [words for words in OCCASIONS.values() if words not in occasions.values()]
    rivals = _vectors(reader, [*NOT_OCCASIONS, *others])
    handicaps = np.repeat([_THING_HANDICAP, _OCCASION_HANDICAP], [len(NOT_OCCASIONS), len(others)])
    likeness = np.max([similarities(rivals, vector, centre) for vector in own], axis=0)
    kept = likeness <= max(_SYNONYM, likeness.min())
    weights = reader.background.logit_scale * np.concatenate([own, rivals[kept]]).T
    biases = np.append(np.zeros(len(own)), -handicaps[kept])
    encoder = reader.task.encoder
    del reader

    with borrowed_torch(), write_bundle(order.folder) as writer:
        head = Head([term := Term("scene", len(weights), None)], len(biases))
        head.set_weights(term, torch.from_numpy(np.vstack([weights, biases])).float())
        graphs, names = (
            head.export(writer, {"scene": source.manifest.encoders[encoder]}),
            [*occasions, background],
        )
        task = EventsTask(
            "object-scene", {"scene": encoder}, graphs, names, len(biases) - len(names), IMAGE_FPS, []
        )
        finish(writer, {EVENTS: task}, [for_crops(source)], order)


def _vectors(reader: PhraseReader, labels: Iterable[str]) -> Floats:
    prompts = [prompts_for(label) for label in labels]
    vectors = np.array(reader.embeddings([prompt for own in prompts for prompt in own]))
    sums = vectors.reshape(len(prompts), -1, vectors.shape[1]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

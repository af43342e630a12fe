"""A model of people from words alone. docs/people.md gives the method, and how the constants were fitted."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from kinelens.baking import Order, finish, phrase_reader
from kinelens.bundle import Bundle, write_bundle
from kinelens.defaults import IMAGE_FPS, PARTS, PEOPLE
from kinelens.manifest import Design, PeopleTask
from kinelens.network import Floats
from kinelens.tasks.locate.phrases import Background, Mixtures, prompt_for, similarities
from kinelens.tasks.locate.reader import PhraseReader
from kinelens.text import plain_words
from kinelens_export.encoder_export import for_crops
from kinelens_export.names import read_names
from kinelens_export.people.classifier import Classifier
from kinelens_export.quiet import borrowed_torch

ACTIONS = {
    "jumping": "jumping",
    "phoning": "phoning",
    "playing instrument": "playing a musical instrument",
    "reading": "reading",
    "riding bike": "riding a bike",
    "riding horse": "riding a horse",
    "running": "running",
    "taking photo": "taking a photo",
    "using computer": "using a computer",
    "walking": "walking",
}
"""The built-in labels, which are PASCAL VOC's, and the words for each."""
_WORN = "a hat, a helmet, glasses, a t-shirt, a jacket, long sleeves, shorts, jeans, long trousers"
ATTRIBUTES = {f"wearing {worn}": f"wearing {worn}" for worn in _WORN.split(", ")}

_SHOWS_ON = {
    "head": """hat hardhat cap helmet hood beanie turban headscarf hijab veil bandana headband hairnet hair
        bald ponytail braid dreadlock wig beard moustache mustache glass eyeglass sunglass spectacle goggle
        visor mask facemask respirator headphone headset earmuff earplug earring ear eye face head lipstick
        smiling""",
    "torso": """shirt tshirt top blouse polo jersey sweater jumper pullover cardigan hoodie sweatshirt
        jacket blazer coat raincoat vest waistcoat lifejacket sleeve sleeved sleeveless tie scarf apron
        lanyard badge necklace backpack rucksack harness chest shirtless""",
    "legs": """short jean trouser pant sweatpant legging tight skirt kilt sock shoe boot sandal sneaker
        trainer slipper heel barefoot foot feet leg knee kneepad""",
}
_RIVALS = {
    "head": """with a bare head, with short hair, with long hair, with a bald head, wearing a cap, wearing a
        hood, wearing a helmet, wearing glasses, wearing a face mask, wearing headphones, with a beard,
        wearing a headscarf""",
    "torso": """wearing a t-shirt, wearing a shirt, wearing a sweater, wearing a jacket, wearing a coat,
        wearing a tank top, wearing a dress, wearing a suit, wearing a hoodie, wearing short sleeves,
        wearing long sleeves, with a bare chest""",
    "legs": """wearing shorts, wearing jeans, wearing trousers, wearing a skirt, wearing leggings, with bare
        legs, wearing shoes, wearing boots""",
}
_SUBJECTS = {"person", "people", "someone", "man", "woman", "child", "boy", "girl", "worker"}
_LINKS = {"with", "without", "in", "on", "at", "not", "who"}
# Rivals that are this like a label are the same thing in other words.
_ACTION_SYNONYM, _ATTRIBUTE_SYNONYM = 0.6, 0.7
# There are many everyday actions, and some of them hold beside any label.
_RIVAL_HANDICAP = 2.0
_PART_SHARE, _ATTRIBUTE_GAIN, _ATTRIBUTE_OFFSET = 0.7, 1.2, -2.6


def part_for(attribute: str) -> str | None:
    """Where it shows, or None for the whole person. The last word that tells wins: "short hair" is a head."""
    named = [
        part
        for word in plain_words(attribute)
        for part, words in _SHOWS_ON.items()
        if {word, word.removesuffix("s"), word.removesuffix("es")} & set(words.split())
    ]
    return None if not named or ("and" in plain_words(attribute) and len(set(named)) > 1) else named[-1]


def person_prompt(words: str, link: str = "") -> str:
    """`link` joins a bare noun to the person."""
    plain = plain_words(words) or [""]
    if _SUBJECTS & set(plain[:2]):
        return prompt_for(words)
    is_linked = plain[0] in _LINKS or plain[0].endswith("ing")
    return prompt_for(f"a person {'' if is_linked else link} {words}")


def bake_people(
    source: Bundle,
    actions: Mapping[str, str],
    attributes: Mapping[str, str],
    detector: Sequence[Bundle],
    order: Order,
) -> None:
    """`source` has SigLIP's two towers. Each label comes with the words that describe it."""
    reader = phrase_reader(source, order)
    texts = reader.embeddings([person_prompt(words) for words in actions.values()])
    rivals = _rival_actions(texts, reader.background)
    design = Design("own", "strips", list(actions), list(attributes), True, len(rivals), False, [])
    # The context, which comes last, is the whole view.
    doing = np.zeros(
        (len(texts) + len(rivals), design.regions, reader.background.vocabulary.shape[1]), np.float32
    )
    doing[:, -1] = np.reshape([*texts, *rivals], doing[:, -1].shape)
    wearing = _attribute_weights(list(attributes.values()), reader, design.regions)
    weights = reader.background.logit_scale * np.concatenate(
        [doing[: len(texts)], wearing, doing[len(texts) :]]
    )
    biases = [0.0] * len(texts) + [_ATTRIBUTE_OFFSET] * len(wearing) + [-_RIVAL_HANDICAP] * len(rivals)
    encoder = reader.task.encoder
    del reader

    with borrowed_torch(), torch.no_grad(), write_bundle(order.folder) as writer:
        classifier = Classifier(design.regions, weights.shape[2], len(weights), squared=False)
        classifier.linear.weight[:] = torch.from_numpy(weights).flatten(1)
        classifier.linear.bias[:] = torch.tensor(biases)
        graphs, arrays = {"people_classifier": classifier.export(writer)}, writer.add_arrays("people.npz", {})
        task = PeopleTask("wholes-and-parts", encoder, [], None, graphs, arrays, IMAGE_FPS, design)
        finish(writer, {PEOPLE: task}, [for_crops(source), *detector], order)


def name_vectors(encoder: str, actions: Sequence[str]) -> Floats | None:
    """What each action's words look for, in logits, if this SigLIP comes with its text tower."""
    return read_names(encoder, [[person_prompt(action)] for action in actions])


def _rival_actions(actions: Sequence[Floats], background: Background) -> Floats:
    """What else someone could be doing, so that a lone label is not certain for everyone."""
    rivals, centre = background.vocabulary[background.kinds == "person"], background.vocabulary.mean(axis=0)
    for action in actions:
        rivals = rivals[similarities(rivals, action, centre) < _ACTION_SYNONYM]
    return np.asarray(rivals if actions else rivals[:0])


def _attribute_weights(attributes: Sequence[str], reader: PhraseReader, regions: int) -> Floats:
    vocabulary = reader.background.vocabulary
    weights = np.zeros((len(attributes), regions, vocabulary.shape[1]), np.float32)
    parts = [part_for(attribute) for attribute in attributes]
    rivals_on = {
        part: np.array(reader.embeddings([person_prompt(words) for words in listed.split(",")]))
        for part, listed in _RIVALS.items()
        if part in parts or None in parts
    }
    anyone, *texts = reader.embeddings(
        [prompt_for("a person"), *(person_prompt(a, "with") for a in attributes)]
    )
    for row, text, part in zip(weights, texts, parts, strict=True):
        every = rivals_on[part] if part else np.concatenate(list(rivals_on.values()))
        rivals = every[similarities(every, text, every.mean(axis=0)) < _ATTRIBUTE_SYNONYM]
        expected = Mixtures(np.concatenate([vocabulary, rivals]), vocabulary.mean(axis=0)).nearest(text)
        direction = _ATTRIBUTE_GAIN * (text - np.mean([anyone, expected, rivals.mean(axis=0)], axis=0))
        row[0] = (1 - _PART_SHARE) * direction
        row[1 + PARTS.index(part) if part else 0] += _PART_SHARE * direction
    return weights

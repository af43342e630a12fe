"""Ways to damage a bundle, a checkpoint or an annotation file, as someone who also mends the hashes would."""

import copy
import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

ODD_NUMBERS = [0, -1, 1, 2, 3, 5, 4096, 10**5, 10**9, 2**63, -(10**400), 0.5, 1e-300, 1e299, np.nan, np.inf]
ODD_TEXTS = [
    "",
    " ",
    "..",
    "../x",
    "/",
    "a\0b",
    "\ud800",
    "x" * 300,
    "nan",
    "1e999",
    "-1",
    "٣",
    "²",
    "~nobody",
]
ODD_VALUES = [None, True, False, [], {}, [[]], [None], {"": {}}, *ODD_NUMBERS, *ODD_TEXTS]


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def fuzzing(examples):
    """KINELENS_FUZZ=100 runs a hundred times as many examples, and fresh ones."""
    times = int(os.environ.get("KINELENS_FUZZ", "0"))
    return settings(
        max_examples=examples * max(times, 1),
        derandomize=not times,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def places_in(node):
    """Each container and key, at any depth."""
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places_in(node[key])


@st.composite
def mutated(draw, content):
    """With a value or two replaced by an odd one or by another of its own, or dropped, repeated or moved."""
    content, chance = copy.deepcopy(content), draw(st.randoms(use_true_random=True))
    for _ in range(chance.choice([1, 1, 2, 3])):
        if not (places := list(places_in(content))):
            break
        holder, key = chance.choice(places)
        alike = [own[at] for own, at in places if type(own[at]) is type(holder[key])]
        namesakes = [own[at] for own, at in places if at == key]
        if (harm := chance.random()) < 0.75:
            number = isinstance(holder[key], int | float)
            values = chance.choice([ODD_VALUES, ODD_NUMBERS if number else ODD_VALUES, alike, namesakes])
            holder[key] = copy.deepcopy(chance.choice(values))
        elif harm < 0.85:
            del holder[key]
        elif isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        else:
            holder[chance.choice([key, key + "2"])] = holder.pop(key)
    return content


@st.composite
def garbled(draw, content, pieces=()):
    """Bytes with a few spans cut out, overwritten, repeated or replaced by one of `pieces`."""
    content, chance = bytearray(content), draw(st.randoms(use_true_random=True))
    for _ in range(chance.choice([1, 1, 2, 4])):
        start = chance.randrange(len(content) + 1)
        span = slice(start, start + chance.choice([0, 1, 1, 2, 8, 1 << 20 if chance.random() < 0.3 else 4]))
        usual = [b"", chance.randbytes(len(content[span])), bytes(content[span]) * 2]
        content[span] = chance.choice(pieces if pieces and chance.random() < 0.7 else usual)
    return bytes(content)


def copy_of(folder, into):
    return Path(shutil.copytree(folder, into / "copy", dirs_exist_ok=True))


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def write_manifest(folder, manifest=None):
    """With the hashes of the files as they now are."""
    manifest = manifest or manifest_of(folder)
    for holder, key in places_in(manifest):
        if key == "sha256":
            holder[key] = hashlib.sha256((folder / holder["name"]).read_bytes()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))


def graphs_in(manifest):
    return [
        g for kind in ("encoders", "tasks") for own in manifest[kind].values() for g in own["graphs"].values()
    ]


def forged_graph(graph):
    """A model that takes and gives just what this entry of a manifest says. Every output is 0.5."""

    def described(tensors):
        return [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(own["dtype"])), ["batch", *own["shape"]]
            )
            for name, own in tensors.items()
        ]

    nodes, half = (
        [helper.make_node("Shape", [next(iter(graph["inputs"]))], ["rows"], end=1)],
        np.float32([0.5]),
    )
    for name, own in graph["outputs"].items():
        sizes = helper.make_tensor("", TensorProto.INT64, [len(own["shape"])], own["shape"])
        nodes += [
            helper.make_node("Constant", [], [f"{name} sizes"], value=sizes),
            helper.make_node("Concat", ["rows", f"{name} sizes"], [f"{name} shape"], axis=0),
            helper.make_node(
                "ConstantOfShape", [f"{name} shape"], [name], value=numpy_helper.from_array(half)
            ),
        ]
    forged = helper.make_graph(nodes, "forged", described(graph["inputs"]), described(graph["outputs"]))
    return helper.make_model(forged, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])

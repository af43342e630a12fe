"""A checkpoint's config and weights may be anything."""

import json
import os
import pickle
from contextlib import suppress

import pytest
import torch
from hypothesis import given
from safetensors.torch import load_file, save_file

import kinelens
from kinelens.errors import BundleError
from kinelens_export import checkpoints
from kinelens_export.events.checkpoint import Checkpoint as Events
from kinelens_export.image_encoders import EncoderSpec
from kinelens_export.locate.checkpoint import Checkpoint as Locate
from kinelens_export.people.checkpoint import Checkpoint as People
from kinelens_export.saliency.checkpoint import Checkpoint as Saliency
from kinelens_export.stored_encoders import stored_encoder
from tests.service.released import TESTS
from tests.untrusted import harm
from tests.untrusted.harm import Trap

CHECKPOINTS = {
    "locate/released/checkpoint-format-1": Locate,
    "people/released/checkpoint-format-1": People,
    "people/released/paper-checkpoint-format-1": People,
    "events/released/checkpoint-format-1": Events,
    "saliency/released/checkpoint-format-1": Saliency,
}


def with_arguments(config, convert):
    """An encoder's arguments are JSON within the JSON."""
    for holder, key in list(harm.places_in(config)):
        if key == "arguments":
            holder[key] = convert(holder[key])
    return config


def config_of(folder):
    return with_arguments(json.loads((folder / "config.json").read_text()), json.loads)


def write_config(folder, config):
    (folder / "config.json").write_text(json.dumps(with_arguments(config, json.dumps)))


@pytest.fixture
def checkpoint(tmp_path):
    return harm.copy_of(TESTS / "saliency/released/checkpoint-format-1", tmp_path)


def assert_refused(checkpoint, reason):
    with pytest.raises(BundleError, match=reason):
        kinelens.export(checkpoint, checkpoint.parent / "bundle")
    assert [entry.name for entry in checkpoint.parent.iterdir() if entry.is_dir()] == ["copy"]


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_changed_config_opens_or_is_refused(name, tmp_path):
    CHECKPOINTS[name].open(folder := harm.copy_of(TESTS / name, tmp_path))

    @harm.fuzzing(25)
    @given(harm.mutated(config_of(folder)))
    def run(config):
        write_config(folder, config)
        with suppress(BundleError):
            CHECKPOINTS[name].open(folder)

    run()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"architecture": "local-dir:../private"}, "no model called"),
        ({"checkpoint_path": "../private.pt"}, "checkpoint_path cannot be"),
        ({"pretrained": True}, "pretrained cannot be"),
        ({"pretrained_cfg_overlay": {"file": "../private.pt"}}, "pretrained_cfg_overlay cannot be"),
        ({"layers": [10**9, 1, 1, 1]}, "layers cannot be"),
        ({"channels": [8, 8, 16, 4000]}, "missing or cut short, or do not fit"),
    ],
)
def test_an_encoders_arguments_give_only_a_shape_that_its_weights_could_fill(checkpoint, arguments, reason):
    (config := config_of(checkpoint))["encoder"]["arguments"].update(arguments)
    write_config(checkpoint, config)
    assert_refused(checkpoint, reason)


def test_endless_small_layers_are_stopped(checkpoint, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_PIECES", 1000)
    Saliency.open(checkpoint)
    (config := config_of(checkpoint))["encoder"]["arguments"].update(layers=[100_000, 1, 1, 1])
    write_config(checkpoint, config)
    assert_refused(checkpoint, "missing or cut short, or do not fit")


def test_siglips_arguments_cannot_name_code():
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    arguments = json.dumps({**shape, "image_size": 32, "attn_implementation": "no such code"})
    encoder = stored_encoder(EncoderSpec("s", "siglip", arguments, 32, [0.5] * 3, [0.5] * 3))
    assert encoder.network.config._attn_implementation in ("sdpa", "eager")
    assert encoder.spec.arguments == arguments


def write_nan(path):
    save_file(
        {name: own * torch.nan if own.is_floating_point() else own for name, own in load_file(path).items()},
        path,
    )


def move_out(path):
    path.symlink_to(path.rename(path.parent.parent / path.name))


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("config.json", move_out, "leaves the folder"),
        ("config.json", make_pipe, "not a bundle"),
        ("config.json", lambda path: path.write_text("[" * 100_000), "is damaged"),
        ("encoder.safetensors", move_out, "leaves the folder"),
        ("encoder.safetensors", make_pipe, "not a regular file"),
        ("encoder.safetensors", os.unlink, "encoder.safetensors is missing"),
        ("encoder.safetensors", write_nan, "holds NaN"),
        ("encoder.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        ("encoder.safetensors", lambda path: path.write_bytes(b"\xff" * 64), "cut short"),
        (
            "encoder.safetensors",
            lambda p: p.write_bytes(pickle.dumps(Trap(p.parents[1] / "sprung"))),
            "cut short",
        ),
    ],
)
def test_a_damaged_file_is_named(checkpoint, name, change, reason):
    change(checkpoint / name)
    assert_refused(checkpoint, reason)

"""The files that the manual's examples name, and tiny models in place of those that it downloads."""

import shutil
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from kinelens import Model, api, builtin
from tests.find.colour_bundle import write_colour_bundle
from tests.locate.synthetic import timeline
from tests.manual.pages import ROOT
from tests.people.figures import scene


@pytest.fixture(scope="module")
def named_files(tmp_path_factory, footage, clip, new_clip, labels, figures, occasions, spots):
    folder = tmp_path_factory.mktemp("named")
    data_sets = {"people": figures, "sorted": occasions, "gaze": spots, "features": labels.parent}
    for name, source in {**data_sets, "other-gaze": spots, "footage": footage}.items():
        shutil.copytree(source, folder / name)
    for name in ("demo", "recordings", "photos"):
        (folder / name).mkdir()
    for name in ("hall", "monday", "demo/bikes", "recordings/first"):
        shutil.copy(clip, folder / f"{name}.mp4")
    for name in ("tonight", "tuesday", "recordings/second"):
        shutil.copy(new_clip, folder / f"{name}.mp4")
    for seed, name in enumerate(("photo", "photos/first", "photos/second")):
        Image.fromarray(scene(seed)[0]).save(folder / f"{name}.jpg")
    shutil.move(folder / "footage" / "labels.csv", folder)
    (folder / "other-labels.csv").write_text("video,start,end,label\nfirst,1.2,4.3,red\nsecond,2,5,blue\n")
    np.save(folder / "today.npy", timeline(seed=99)[0])
    return folder


@pytest.fixture(scope="module")
def tiny_models(tmp_path_factory, tiny_weights, tiny_bundle, tiny_detector, small_encoder):
    from kinelens_export import __main__ as preparing

    cache, train = tmp_path_factory.mktemp("manual-cache"), api.train
    shutil.copytree(tiny_bundle, cache / tiny_bundle.name)

    def prepare(name, folder, _):
        """In this process, which has PyTorch already."""
        if name == "saliency":  # the shipped readout fits only the real encoder
            shutil.copytree(ROOT / "tests" / "saliency" / "released" / "bundle-format-4", folder)
        else:
            with mock.patch("sys.argv", ["kinelens_export", name, str(folder)]):
                assert preparing.main() == 0

    def train_briefly(task, data, output, **options):
        brief = {} if options.get("feature_fps") else {"encoder": small_encoder, "image_size": 64}
        if task in ("locate", "saliency"):
            brief["updates"] = 10
        with pytest.MonkeyPatch.context() as patch:
            if phrases := options.get("from_words"):  # a SigLIP of random weights would find nothing
                brief["model"] = write_colour_bundle(cache / "teacher", labels=phrases)
                patch.setattr(Model, "with_phrases", lambda model, _: model)
            return train(task, data, output, **{**options, **brief})

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("KINELENS_CACHE", str(cache))
        patch.setenv(builtin.FIND_WEIGHTS, str(tiny_weights))
        patch.setenv(builtin.DETECTOR_WEIGHTS, str(tiny_detector))
        patch.setattr(builtin, "_run_export", prepare)
        patch.setattr(api, "train", train_briefly)
        yield

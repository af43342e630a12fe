import numpy as np
import pytest

import kinelens
from tests.find.scenes import film


@pytest.fixture(scope="session")
def use_bundle(tmp_path_factory):
    """Loads a copy of a released bundle, and runs it on what that task takes."""
    folder, chance = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    inputs = {
        "find": film(folder / "clip.mp4", 1, [(0, 1, "red")], rate=4),
        "locate": chance.normal(size=(40, 12)).astype(np.float32),
    }
    picture = chance.integers(0, 256, (48, 64, 3), np.uint8)

    def use(task, bundle, backend="onnxruntime"):
        model = kinelens.load(bundle, backend=backend, precision="fp32", threads=1)
        if task == "people":
            model(picture, boxes=[[4, 4, 40, 44]])
        options = {"min_score": 0} if task in ("locate", "people") else {}
        return model(inputs.get(task, picture), **options)

    return use

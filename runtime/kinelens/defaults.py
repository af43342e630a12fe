"""Names, defaults and limits for the command line and Python. Light, to keep --help quick."""

from typing import Literal

FIND = "find"
LOCATE, PEOPLE, EVENTS, SALIENCY = TASKS = ("locate", "people", "events", "saliency")
IMAGE_TASKS = TASKS[1:]
MODEL_OF = {LOCATE: "a localizer", **{task: f"a model of {task}" for task in IMAGE_TASKS}}
"""What messages call a task's model."""
DETECTOR = "detector"
"""The task that finds people, in a bundle that has one."""
BUILT_IN = (FIND, *IMAGE_TASKS)
MIN_SCORE = 0.5
BACKENDS = ("onnxruntime", "openvino", "tensorrt", "tensorrt-rtx")
PRECISIONS = ("fp32", "fp16", "int8")
"""Those of a bundle's variants."""
RUN_PRECISIONS = (*PRECISIONS, "bf16")
MIN_FPS, MAX_FPS = 0.01, 30.0
MAX_FEATURE_FPS = 1000.0

Arch = Literal["modern", "paper"]
SaliencyArch = Literal["modern", "shallow", "deep"]
AnyArch = Literal[Arch, SaliencyArch]
InputKind = Literal["frames", "differences", "frames-and-differences"]
INPUT_KIND: InputKind = "frames-and-differences"
CHECKPOINT_CONFIG = "config.json"
ENCODER = "mobilenetv3_large_100.ra_in1k"

PARTS = ("head", "torso", "legs")
Parts = Literal["none", "strips", "detected"]
Tuning = Literal["none", "instance", "joint"]
DETECTOR_NAME, DETECTOR_SIZE = "facebook/detr-resnet-50", 512
MAX_PEOPLE = 1000
IMAGE_FPS = 1.0
"""How often an image task looks at a video."""

Scenario = Literal["frozen", "softmax", "tuned", "local", "global-local"]
Fusion = Literal["learned", "equal"]
OBJECT_ENCODER, SCENE_ENCODER = "vit_small_patch14_dinov2.lvd142m", "siglip"
CROPS = (1, 10, 30)


def views_of(kind: str) -> list[str]:
    """What an encoder of this input kind is given for each sample, in the order of their features."""
    return kind.split("-and-")

"""Real engines, built by TensorRT for RTX with no GPU, and the cache that keeps them."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import kinelens
from kinelens.backends import engine_builder
from kinelens.backends.cuda import driver
from kinelens.bundle import Bundle
from kinelens.errors import BackendError

pytestmark = pytest.mark.usefixtures("tensorrt_rtx")

# Those of our graphs' operators that TensorRT's parser had by 10.3. Check its docs before adding one.
PARSED_BY_TENSORRT_10_3 = {
    *("Add", "Sub", "Mul", "Div", "Log", "Clip", "Cast", "Conv", "Gemm", "MatMul", "MaxPool", "Pad"),
    *("Relu", "Gelu", "Sigmoid", "HardSigmoid", "HardSwish", "Softmax", "Sqrt", "Abs", "Sign", "AveragePool"),
    *(
        "And",
        "Where",
        "CumSum",
        "Sin",
        "Cos",
        "GatherND",
        "Resize",
        "Tile",
        "ReduceMax",
        "ConvTranspose",
        "Range",
        "Identity",
    ),
    *("LayerNormalization", "ReduceL2", "ReduceMean", "ReduceSum", "QuantizeLinear", "DequantizeLinear"),
    *(
        "Concat",
        "Expand",
        "Gather",
        "Reshape",
        "Shape",
        "Slice",
        "Split",
        "Squeeze",
        "Transpose",
        "Unsqueeze",
    ),
}


@pytest.fixture(scope="module")
def every_bundle(video_bundle, phrase_bundle, trained, people, events_model, saliency_model):
    localizers = [trained(name).bundle for name in ("modern", "delayed", "paper")]
    for_images = [people("shared"), people("paper"), events_model("frozen"), events_model("paper")]
    for_images += map(saliency_model, ("modern", "shallow", "deep"))
    return [video_bundle, phrase_bundle, *localizers, *(made.bundle for made in for_images)]


def gpu_variants(folder):
    manifest = Bundle.open(folder).manifest
    owners = [*manifest.encoders.values(), *manifest.tasks.values()]
    graphs = [(name, graph) for owner in owners for name, graph in owner.graphs.items()]
    return [(name, v) for name, graph in graphs for v in graph.variants if "tensorrt" in v.backends]


def test_every_documented_graph_builds_into_a_real_engine_in_each_gpu_precision(cli, every_bundle, tmp_path):
    built = set()
    for number, folder in enumerate(every_bundle):
        engines, variants = tmp_path / str(number), gpu_variants(folder)
        precisions = ",".join({variant.precision for _, variant in variants})
        status, _, messages = cli(
            "build", folder, "-o", engines, "--compute-capability", "8.6", "--precision", precisions
        )
        assert status == 0, messages
        records = {json.loads(path.read_text())["graph"]: path for path in engines.glob("*.engine.json")}
        for name, variant in variants:
            # Nothing stands before TensorRT's own header, or trtexec could not open it.
            assert records[variant.file.sha256].with_suffix("").read_bytes()[1:4] == b"trt"
            built.add((name, variant.precision))
    manual = (Path(__file__).parents[2] / "docs" / "bundles.md").read_text().partition("| Graph |")[2]
    documented = re.findall(
        r"`(\w+)`", " ".join(re.findall(r"^\| ([^|(]*)", manual.partition("\n\n")[0], re.M))
    )
    encoders = ("encoder", "image_trunk", "text_tower", "map_encoder", "pyramid_encoder", "detector")
    encoders += ("object_encoder", "scene_encoder")
    assert built == {(name, "fp32") for name in documented} | {
        (e, p) for e in encoders for p in ("fp16", "int8")
    } | {("shallow_network", "fp16"), ("deep_network", "fp16")}


def test_gpu_graphs_keep_to_what_tensorrt_10_3_parses(every_bundle):
    for folder in every_bundle:
        for _, variant in gpu_variants(folder):
            model = onnx.load(folder / variant.file.name)
            onnx.checker.check_model(model, full_check=True)
            assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 20)]
            assert {node.op_type for node in model.graph.node} <= PARSED_BY_TENSORRT_10_3
            constants = {
                weight.name: onnx.numpy_helper.to_array(weight) for weight in model.graph.initializer
            }
            zeros = [
                constants[node.input[2]]
                for node in model.graph.node
                if node.op_type.endswith("uantizeLinear")
            ]
            assert bool(zeros) == (variant.precision == "int8")
            assert all(zero.dtype.name == "int8" and not zero.any() for zero in zeros)


def test_building_needs_neither_torch_nor_onnxruntime(trained, tmp_path):
    script = (
        "import sys; sys.modules.update(torch=None, onnxruntime=None, onnx=None, openvino=None)\n"
        "from kinelens.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    arguments = ["build", trained().bundle, "-o", tmp_path, "--compute-capability", "sm_89"]
    ended = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (ended.returncode, len(ended.stdout.splitlines())) == (0, 2), ended.stderr


def test_a_graph_that_tensorrt_cannot_parse_is_explained(cli, phrase_bundle, tmp_path):
    copy = shutil.copytree(phrase_bundle, tmp_path / "bundle")
    manifest = json.loads((copy / "manifest.json").read_text())
    for encoder in manifest["encoders"].values():
        next(iter(encoder["graphs"].values()))["variants"].sort(
            key=lambda v: v["backends"] != ["onnxruntime"]
        )
        next(iter(encoder["graphs"].values()))["variants"][0]["backends"] = ["tensorrt"]
    (copy / "manifest.json").write_text(json.dumps(manifest))
    status, _, messages = cli(
        "build", copy, "-o", tmp_path, "--compute-capability", 8.6, "--precision", "int8"
    )
    assert (status, "could not parse" in messages, "Traceback" in messages) == (1, True, False), messages


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ([], 1, "No NVIDIA GPU"),
        (["--compute-capability", "9.9"], 2, "builds for 7.5, "),
        (["--compute-capability", "8.6", "--backend", "tensorrt"], 2, "Only tensorrt-rtx"),
        (["--compute-capability", "8.6", "--precision", "int8"], 1, "no int8 variant"),
        (["--device", "cpu"], 2, "Engines are for GPUs"),
    ],
)
def test_build_says_what_is_wrong(cli, trained, tmp_path, arguments, status, reason):
    ended, _, messages = cli("build", trained().bundle, "-o", tmp_path, *arguments)
    assert (ended, reason in messages) == (status, True), messages


def test_engines_are_kept_out_of_the_bundle(cli, trained):
    assert cli("build", trained().bundle, "-o", trained().bundle, "--compute-capability", 8.6)[0] == 2


@pytest.fixture
def load(stand_in_gpu, trained, tmp_path):
    """Gives how many engines loading had to build."""

    def run(backend="tensorrt", bundle=None, **options):
        before = stand_in_gpu.builds
        kinelens.load(bundle or trained().bundle, backend=backend, engines=tmp_path / "engines", **options)
        return stand_in_gpu.builds - before

    return run


@pytest.mark.parametrize(
    "harm",
    [
        lambda engine: engine.write_bytes(engine.read_bytes()[:-100]),
        lambda engine: engine.write_bytes(b""),
        lambda engine: engine.unlink(),
        lambda engine: Path(f"{engine}.json").write_text("{"),
        lambda engine: Path(f"{engine}.json").unlink(),
        lambda engine: shutil.copy(next(engine.parent.glob("timeline*.engine")), engine),
    ],
)
def test_on_a_stand_in_a_damaged_engine_is_rebuilt_unless_building_is_off(load, tmp_path, harm):
    assert (load(), load(), load(build=False)) == (2, 0, 0)
    harm(next((tmp_path / "engines").glob("head*.engine")))
    with pytest.raises(BackendError, match=r"no usable engine for head.*kinelens build"):
        load(build=False)
    assert (load(), load()) == (1, 0)


def test_on_a_stand_in_another_graph_version_or_gpu_has_its_own_engines(load, stand_in_gpu, trained):
    assert (load(), load(bundle=trained("delayed").bundle), load("tensorrt-rtx")) == (2, 2, 2)
    sys.modules["tensorrt"].__version__ = "11.4.0"
    engine_builder.load_library.cache_clear()
    assert load() == 2
    stand_in_gpu.name = "Another stand-in"
    driver._opened.clear()
    assert (load(), load(), load("tensorrt-rtx")) == (2, 0, 0)


def test_on_a_stand_in_an_engine_that_tensorrt_refuses_is_rebuilt(load, stand_in_gpu, tmp_path):
    load()
    engine = next((tmp_path / "engines").glob("head*.engine"))
    stand_in_gpu.refused_engines.add(hashlib.sha256(engine.read_bytes()).digest())
    assert (load(), load()) == (1, 0)


def test_on_a_stand_in_timings_carry_over_unless_damaged(load, stand_in_gpu, trained, tmp_path):
    load()
    next((tmp_path / "engines").glob("timing*.cache")).write_bytes(b"junk")
    load(bundle=trained("delayed").bundle)
    assert stand_in_gpu.timing_caches == [b"", b"+", b"", b"+"]


def test_on_a_stand_in_what_build_makes_is_all_that_a_service_needs(cli, load, video_bundle, tmp_path):
    for options in (["--backend", "tensorrt"], ["--compute-capability", "8.6"]):
        status, _, messages = cli("build", video_bundle, "-o", tmp_path / "engines", *options)
        assert status == 0, messages
    assert [load(name, video_bundle, build=False) for name in ("tensorrt", "tensorrt-rtx")] == [0, 0]


def test_on_a_stand_in_an_old_tensorrt_is_refused(load):
    sys.modules["tensorrt"].__version__ = "8.6.2"
    with pytest.raises(BackendError, match="too old"):
        load()


def test_the_stand_in_offers_no_call_that_tensorrt_lacks(tensorrt_rtx):
    from tests.deploy import stand_in

    for fake, real in ((stand_in._Context, "IExecutionContext"), (stand_in._Engine, "ICudaEngine")):
        assert {name for name in vars(fake) if name[0] != "_"} <= set(dir(getattr(tensorrt_rtx, real)))

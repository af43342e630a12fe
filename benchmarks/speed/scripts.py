"""What a user would write for each task, with the same fp32 weights.

No peer can turn a network's output into segments or people, so the scripts borrow those steps from kinelens.
Each gives its scores, so that the results can be compared.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.speed import reading
from benchmarks.speed.engines import BATCH, OPENVINO, PYTORCH, Network, eager, from_graphs
from benchmarks.speed.inputs import Input
from kinelens.ahead import each_in_lanes, read_ahead
from kinelens.bundle import Bundle
from kinelens.defaults import DETECTOR, EVENTS, IMAGE_FPS, LOCATE, PEOPLE, SALIENCY
from kinelens.manifest import Graph

PHRASES = ["a person", "a bed", "a rocket"]
Scores = NDArray[Any]
Run = Callable[[Input], Scores]


class Script:
    def __init__(self, folder: Path, peer: str, threads: int) -> None:
        self.bundle, self.peer, self.threads = Bundle.open(folder), peer, threads
        self.checkpoint = folder.with_suffix("")
        self.tasks: dict[str, Any] = self.bundle.manifest.tasks

    def network(self, encoder: str | None, *graphs: Graph) -> Network:
        own = self.bundle.manifest.encoders[encoder].graphs.values() if encoder else ()
        files = (next(v.file for v in graph.variants if v.precision == "fp32") for graph in (*own, *graphs))
        return from_graphs(self.peer, [self.bundle.folder / file.name for file in files], self.threads)

    def size(self, task: str) -> reading.Size:
        height, width, _ = self.bundle.manifest.encoders[self.tasks[task].encoder].input_shape
        return width, height

    def outputs(self, network: Network, task: str, given: Input) -> Iterator[Scores]:
        pictures = reading.pictures(
            self.peer, given.files, self.size(task), self.tasks[task].rate, self.threads
        )
        return network.each(pictures, many=not given.is_picture)


def _unit(vector: Scores) -> Scores:
    return np.asarray(vector / np.linalg.norm(vector))


def in_any_order(actions: Scores) -> Scores:
    """Detectors at two precisions do not rank people alike."""
    return np.asarray(actions.max(axis=0))


def _softmax(logits: Scores) -> Scores:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def find(script: Script) -> Run:
    from kinelens.tasks.locate.localizer import Localizer
    from kinelens.tasks.locate.phrases import Background, make_probes
    from kinelens.text import Tokenizer

    task, bundle = script.tasks[LOCATE], script.bundle
    if script.peer == PYTORCH:
        import transformers

        model = transformers.SiglipModel.from_pretrained("google/siglip-base-patch16-224").eval()
        see = eager(
            lambda x: model.vision_model(x.permute(0, 3, 1, 2) / 127.5 - 1).pooler_output, script.threads
        )
        read = eager(lambda ids: model.text_model(ids).pooler_output, script.threads)
    else:
        see, read = script.network(task.encoder), script.network(task.text_encoder)
    tower = bundle.manifest.encoders[task.text_encoder]
    assert tower.tokenizer is not None
    tokenize = Tokenizer(bundle.path_of(tower.tokenizer), tower.input_shape[0])
    background = Background(**bundle.arrays(task.arrays))

    def run(given: Input) -> Scores:
        probes = make_probes(
            PHRASES, lambda prompts: map(_unit, read.each(map(tokenize, prompts))), background
        )
        evidence = [probes.evidence(_unit(vector)) for vector in script.outputs(see, LOCATE, given)]
        localizer = Localizer[None](len(PHRASES), task.rate)
        for row in evidence:
            localizer.push(row, None)
        localizer.flush()
        return np.array(evidence)

    return run


def locate(script: Script) -> Run:
    """They also borrow kinelens's decoder, which passes over frames."""
    from kinelens.backends.cpu import CpuDevice
    from kinelens.media.change import difference
    from kinelens.media.sampling import sample_frames
    from kinelens.media.scaling import Scaler
    from kinelens.media.video import Video
    from kinelens.tasks.locate.tcn.found import Detector
    from kinelens.tasks.locate.tcn.locator import make_detector
    from kinelens.tasks.locate.tcn.stream import Stream

    task, learned = script.tasks[LOCATE], script.tasks[LOCATE].learned
    detector: Detector
    if script.peer == PYTORCH:
        from benchmarks.locate.peers import Eager

        detector = own = Eager(script.checkpoint)
        encoder = eager(lambda pixels: own.encoder and own.encoder(pixels), script.threads)
    else:
        networks = {name: script.network(None, graph).run for name, graph in task.graphs.items()}
        detector, encoder = make_detector(CpuDevice(), learned, networks), script.network(task.encoder)

    def views(video: Video) -> Iterator[reading.Pixels]:
        scale, previous = Scaler(*script.size(LOCATE)), None
        for sample in sample_frames(video, task.rate):
            yield (picture := scale(sample.frame))
            yield difference(picture, picture if previous is None else previous)
            previous = picture

    def rows_of(path: Path) -> Any:
        if task.encoder is None:
            return np.load(path, mmap_mode="c")
        with Video(path, script.threads) as video, read_ahead(views(video), 2 * BATCH) as pictures:
            vectors = np.array(list(encoder.each(pictures)))
        return vectors.reshape(len(vectors) // 2, -1)

    def run(given: Input) -> Scores:
        stream, rows = Stream(detector, learned.anchors, learned.min_score), rows_of(given.path)
        blocks = stream.run([rows])
        for block in blocks:
            block.segments(task.labels, task.rate / learned.anchors.step_rows, len(rows) / task.rate)
        return np.concatenate([block.log_odds for block in blocks])

    return run


def events(script: Script) -> Run:
    if script.peer == PYTORCH:
        from kinelens_export.events.checkpoint import Checkpoint
        from kinelens_export.events.encoders import StreamNetwork

        checkpoint = Checkpoint.open(script.checkpoint)
        (stream,) = (StreamNetwork(encoder, with_maps=False) for encoder in checkpoint.encoders.values())
        network = eager(lambda pixels: checkpoint.head(*stream(pixels))[0], script.threads)
    else:
        network = script.network(script.tasks[EVENTS].encoder, *script.tasks[EVENTS].graphs.values())
    return lambda given: _softmax(np.array(list(script.outputs(network, EVENTS, given))))


def _eager_saliency(script: Script) -> Network:
    import torch

    from kinelens_export.map_encoder import MapEncoder
    from kinelens_export.saliency.checkpoint import Checkpoint

    checkpoint = Checkpoint.open(script.checkpoint)
    network: Any = checkpoint.network.to(memory_format=torch.channels_last)
    if checkpoint.encoder is None:
        return eager(network, script.threads)
    encoder = MapEncoder(checkpoint.encoder).to(memory_format=torch.channels_last)
    return eager(lambda pixels: network(*encoder(pixels)[1:])[0], script.threads)


def saliency(script: Script) -> Run:
    """A single picture's map is also enlarged to its size."""
    task = script.tasks[SALIENCY]
    network = (
        _eager_saliency(script)
        if script.peer == PYTORCH
        else script.network(task.encoder, *task.graphs.values())
    )

    def enlarged(grid: Scores, size: reading.Size) -> object:
        if script.peer != PYTORCH:
            return np.asarray(Image.fromarray(grid).resize(size, Image.Resampling.BILINEAR))
        import torch

        return torch.nn.functional.interpolate(
            torch.from_numpy(grid)[None, None], size[::-1], mode="bilinear"
        )

    def run(given: Input) -> Scores:
        grids = np.array(list(script.outputs(network, SALIENCY, given)))
        if given.is_picture:
            enlarged(grids[0] / grids.max(), given.size)
        return grids

    return run


def _images(script: Script, given: Input, least: reading.Size | None) -> Iterable[Image.Image]:
    if given.path.suffix == ".mp4":
        return map(
            Image.fromarray, reading.frames(given.path, least or given.size, IMAGE_FPS, script.threads)
        )

    lanes = min(script.threads, len(given.files))
    return each_in_lanes(given.files, lambda path: _loaded(reading.opened(path, least)), lanes)


def _loaded(image: Image.Image) -> Image.Image:
    image.load()
    return image


def _eager_people(script: Script, detects: bool) -> Run:
    """The usual way: a crop for each box. Its weights are others, so it gives no scores to compare."""
    import torch

    from benchmarks.people.peers import EagerCrops, EagerDetr

    torch.set_num_threads(script.threads)
    crops, detector = EagerCrops(), EagerDetr() if detects else None

    def run(given: Input) -> Scores:
        for image in _images(script, given, None):
            boxes = np.array(given.boxes)
            if detector:
                boxes, scores = detector(np.asarray(image), script.size(DETECTOR)[0])
                boxes = boxes[scores >= script.tasks[DETECTOR].min_score].clip(0, given.size * 2)
            if len(boxes):
                crops(image, boxes)
        return np.empty(0)

    return run


def people(script: Script, detects: bool = False) -> Run:
    """The ONNX scripts run kinelens's shared map, and borrow its tiles and its pooling kernel."""
    if script.peer == PYTORCH:
        return _eager_people(script, detects)
    from kinelens import ops
    from kinelens.tasks.people.boxes import relative
    from kinelens.tasks.people.sight import fixed_regions
    from kinelens.tasks.people.views import shared_views

    task, size = script.tasks[PEOPLE], script.size(PEOPLE)
    encoder, classifier = script.network(task.encoder), script.network(None, *task.graphs.values())
    finder = script.tasks[DETECTOR]
    detector = script.network(finder.encoder, *finder.graphs.values()) if detects else None

    def boxes_in(image: Image.Image, given: Input) -> Scores:
        if detector is None:
            return np.asarray(np.array(given.boxes) / (given.size * 2) * (image.size * 2))
        pixels = np.array(image.resize(script.size(DETECTOR), Image.Resampling.BILINEAR))
        (scores,), (fractions,) = detector.run(pixels[None])
        return np.asarray(fractions[scores >= finder.min_score].clip(0, 1) * (image.size * 2))

    def run(given: Input) -> Scores:
        whole_view, *tiled = shared_views(np.array(given.boxes), np.array([0.0, 0.0, *given.size]))
        is_whole = not (tiled or detects) and tuple(whole_view.box[2:]) == given.size
        waiting: list[tuple[Scores, Scores]] = []

        def tiles() -> Iterator[reading.Pixels]:
            first = 0
            for image in _images(script, given, size if is_whole and script.peer == OPENVINO else None):
                boxes, whole = boxes_in(image, given), np.array([0.0, 0.0, *image.size])
                for view in shared_views(boxes, whole) if len(boxes) else ():
                    regions = relative(
                        fixed_regions(task.design, boxes[view.people], view.contexts), view.box
                    )
                    waiting.append((first + view.people, regions))
                    yield np.array(image.resize(size, Image.Resampling.BILINEAR, tuple(view.box)))
                first += len(boxes)

        scores: dict[int, Scores] = {}
        for number, squares in enumerate(
            encoder.each(tiles(), many=not given.is_picture or len(tiled) > BATCH)
        ):
            places, regions = waiting[number]
            rois = np.insert(regions.reshape(-1, 4), 0, 0, axis=1)
            pooled = ops.roi_align(squares[None].transpose(0, 3, 1, 2), rois, 1, len(squares), aligned=True)
            presence = np.ones(regions.shape[:2], np.float32)
            (logits,) = classifier.run(pooled.reshape(*presence.shape, -1), presence)
            scores |= dict(zip(places.tolist(), _softmax(logits), strict=True))
        actions = np.array([scores[place] for place in sorted(scores)])
        return in_any_order(actions) if detects else actions

    return run

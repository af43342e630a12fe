"""Turns phrases into probes, with a bundle's text tower."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from kinelens.backends.base import Backend
from kinelens.bundle import Bundle, damaged
from kinelens.defaults import LOCATE
from kinelens.encoder import LoadedEncoder, part_of
from kinelens.errors import BundleError
from kinelens.manifest import PhraseTask, TrainedTask
from kinelens.network import Floats
from kinelens.tasks.locate.checks import checked_background
from kinelens.tasks.locate.phrases import Probes, make_probes
from kinelens.text import Tokenizer


def cannot_read_phrases(bundle: Bundle) -> BundleError:
    trained = isinstance(bundle.manifest.tasks.get(LOCATE), TrainedTask)
    state = "was trained on its labels" if trained else "has its phrases baked in"
    return BundleError(
        f"The bundle {bundle.folder} {state} and cannot read new ones. "
        "Run it with `kinelens run`, or use a copy made by `kinelens export find`."
    )


class PhraseReader:
    """The text tower, and the background that its embeddings are judged against."""

    def __init__(self, bundle: Bundle, backend: Backend, precision: str) -> None:
        task = bundle.manifest.tasks.get(LOCATE)
        if not isinstance(task, PhraseTask) or task.text_encoder is None:
            raise cannot_read_phrases(bundle)
        self.task = task
        tower = bundle.manifest.encoders[task.text_encoder]
        if tower.tokenizer is None:
            raise damaged(bundle.folder, "its text tower has no tokenizer")
        precision = part_of(tower, backend.device).nearest(backend, precision)
        self._encoder = LoadedEncoder(bundle, tower, backend, precision)
        self._tokenize = Tokenizer(bundle.path_of(tower.tokenizer), self._encoder.input_shape[0])
        self.background = checked_background(bundle, task, task.text_encoder)
        self._lanes = backend.device.lanes

    def probes(self, phrases: Sequence[str]) -> Probes:
        return make_probes(phrases, self.embeddings, self.background)

    def embeddings(self, prompts: Sequence[str]) -> list[Floats]:
        with ThreadPoolExecutor(self._lanes) as pool:
            return list(pool.map(self._embed, prompts))

    def _embed(self, prompt: str) -> Floats:
        return self._encoder.embed(self._tokenize(prompt))

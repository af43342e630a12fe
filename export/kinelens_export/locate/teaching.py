"""Lets `find` label footage, for a localizer to learn from."""

from pathlib import Path

from kinelens import api
from kinelens.backends import Request
from kinelens.defaults import FIND
from kinelens.errors import DataError, MediaError, UsageError
from kinelens.evaluation.locate.dataset import read_dataset
from kinelens.evaluation.readers.listing import quoted, some_of
from kinelens.evaluation.spelling import folded
from kinelens.files import write_atomically
from kinelens.formats import counted, csv_lines, inert
from kinelens.media.folders import VIDEO_SUFFIXES, files_in
from kinelens.progress import say
from kinelens.tasks.locate.phrases import clean_phrases
from kinelens.training import TrainingOptions
from kinelens_export.checkpoints import check_replaceable

_TITLE = "# Model-labelled by kinelens find. Correct it and train again: it is never overwritten."


def taught_labels(checkpoint: Path, options: TrainingOptions) -> Path:
    """The CSV beside the checkpoint. One that is there already is used as it is."""
    check_replaceable(checkpoint)
    assert options.from_words is not None and options.media_folder is not None
    phrases, media = clean_phrases(options.from_words), options.media_folder
    table, videos = (
        checkpoint.resolve().with_name(f"{checkpoint.resolve().name}.labels.csv"),
        files_in(media, VIDEO_SUFFIXES),
    )
    if not media.is_dir() or videos == [media]:
        raise UsageError(f"{media} is not a folder with videos. Give one as --media.")
    if table.exists():
        _check_fit(table, phrases, media, videos)
        say(f"Using the labels in {table}. To label the videos afresh, move that file away.")
        return table
    model = api.open_model(options.model or FIND, Request(threads=options.threads)).with_phrases(phrases)
    rows: list[list[object]] = []
    for video in videos:
        options.report(f"Labelling {video}")
        try:
            result = model(video, progress=options.progress)
            if result.damage:
                raise MediaError(f"{video}: {result.damage}.")
        except MediaError as error:
            say(f"Left out: {error}")
            continue
        name = inert(video.relative_to(media).as_posix())
        rows += [[name, s.start, s.end, inert(s.label), s.score] for s in result.segments] or [[name]]
    if missing := [
        quoted(phrase) for phrase in phrases if not any(row[3:4] == [inert(phrase)] for row in rows)
    ]:
        raise DataError(
            f"{some_of(missing)} was not found in {media}, so it cannot be learned. "
            "Try `kinelens find` with other words."
        )
    table.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(table, csv_lines([[_TITLE], ["video", "start", "end", "label", "score"], *rows]))
    options.report(f"Wrote {counted(sum(len(row) > 1 for row in rows), 'model label')} to {table}")
    return table


def _check_fit(table: Path, phrases: list[str], media: Path, videos: list[Path]) -> None:
    listed = read_dataset(table, media=media, label_fps=None, choose=list)
    labels = {folded(event.label) for video in listed for event in video.events}
    if lacking := [quoted(phrase) for phrase in phrases if folded(phrase) not in labels]:
        raise DataError(
            f"{table} is never overwritten, and has no {some_of(lacking)}. Move it away, choose another -o, "
            "or train on it as DATA."
        )
    if new := {video.resolve() for video in videos} - {
        video.path.resolve() for video in listed if video.path
    }:
        say(f"Not in {table.name}, so left out: {some_of(video.name for video in sorted(new))}.")

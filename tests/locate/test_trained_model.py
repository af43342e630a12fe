import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kinelens
from benchmarks.locate.peers import Eager
from kinelens.errors import BackendError, BundleError, MediaError, UsageError
from kinelens.evaluation.locate.labels import Event, events_of
from kinelens.evaluation.locate.metrics import mean_average_precision
from kinelens.tasks.locate.tcn.stream import Stream
from kinelens_export.locate.checkpoint import Checkpoint
from kinelens_export.locate.networks import pytorch_detector
from tests.locate.synthetic import CHANNELS, RATE, timeline

RELEASED = Path(__file__).parent / "released"
ROWS, EVENTS = timeline(100, seconds=300)


def unseen_map(model):
    truth = [Event("new", label, start, end) for start, end, label in EVENTS]
    return mean_average_precision(events_of(model(ROWS, min_score=0), "new"), truth, [0.5])[0]


def assert_same(segments, expected, flips=0):
    """Rounding can flip whether a candidate on the IoU threshold votes, which nudges one segment."""
    ours, theirs = (
        sorted((s.label, s.start, s.end, s.score) for s in group) for group in (segments, expected)
    )
    assert theirs
    assert [row[0] for row in ours] == [row[0] for row in theirs]
    errors = np.abs(np.subtract([row[1:] for row in ours], [row[1:] for row in theirs])).max(axis=1)
    assert (errors > 0.002).sum() <= flips
    assert errors.max() < 0.25


# The paper's NMS ignores labels, so it loses one of each overlapping pair.
@pytest.mark.parametrize(("variant", "least"), [("modern", 0.95), ("delayed", 0.9), ("paper", 0.35)])
def test_it_finds_overlapping_events_in_new_features(trained, variant, least):
    assert unseen_map(trained(variant).model) >= least


@pytest.mark.parametrize("variant", ["modern", "delayed"])
def test_by_default_each_event_is_shown_once(trained, variant):
    assert abs(len(trained(variant).model(ROWS).segments) - len(EVENTS)) <= 1


@pytest.mark.parametrize("variant", ["modern", "delayed"])
def test_the_bundle_agrees_with_pytorch(trained, variant):
    made = trained(variant)
    assert_same(made.model(ROWS).segments, Eager(made.training.checkpoint).on_features(ROWS), flips=1)


@pytest.mark.parametrize("variant", ["modern", "delayed", "paper"])
def test_eval_gives_trainings_score_on_the_held_out_videos(trained, labels, tmp_path, variant):
    made, (header, *rows) = trained(variant), labels.read_text().splitlines()
    held = [row for row in rows if made.model.use_of(labels.with_name(row[:2] + ".npy")) == "threshold"]
    assert len({row[:2] for row in held}) == 2
    (tmp_path / "held.csv").write_text("\n".join([header, *held]))
    tious = [0.3, 0.4, 0.5, 0.6, 0.7]
    evaluation = kinelens.evaluate(made.bundle, tmp_path / "held.csv", media=labels.parent, tious=tious)
    assert evaluation.mean_ap == pytest.approx(made.training.validation_map, abs=0.002)


@pytest.mark.parametrize("variant", ["modern", "delayed", "paper"])
@pytest.mark.parametrize("min_score", [0.02, 0.3, 0.7])
def test_a_minimum_score_only_cuts_the_ranking(trained, variant, min_score):
    model = trained(variant).model
    ranking = [s for s in model(ROWS, min_score=0).segments if s.score >= min_score + 1e-4]
    shown = [s for s in model(ROWS, min_score=min_score).segments if s.score >= min_score + 1e-4]
    assert set(shown) == set(ranking)


@pytest.mark.parametrize("variant", ["modern", "delayed"])
@pytest.mark.parametrize("chunk", [7, 100_000])
def test_a_long_stream_gives_what_one_run_would(trained, monkeypatch, variant, chunk):
    monkeypatch.setattr("kinelens.tasks.locate.tcn.stream._BLOCK_VALUES", 1)
    checkpoint = Checkpoint.open(trained(variant).training.checkpoint)
    learned, rows = checkpoint.config.learned, timeline(7, seconds=2001)[0]
    rate = RATE / learned.anchors.step_rows

    def run(detector):
        stream = Stream(detector, learned.anchors, 0.1)
        blocks = stream.run((rows[first:][:chunk] for first in range(0, len(rows), chunk)), lanes=2)
        segments = [s for block in blocks for s in block.segments(checkpoint.config.labels, rate, 2001)]
        return len(blocks), segments, np.concatenate([block.log_odds for block in blocks])

    whole = pytorch_detector(checkpoint.networks, learned)
    whole.margin = None
    (count, segments, log_odds), expected = run(pytorch_detector(checkpoint.networks, learned)), run(whole)
    assert count > 2
    assert_same(segments, expected[1], flips=3)
    np.testing.assert_allclose(log_odds, expected[2], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_nothing_after_the_delay_changes_a_segment(trained, seed):
    model = trained("delayed").model
    assert model.bundle.manifest.tasks["locate"].look_ahead == 1
    whole, other = model(ROWS).segments, timeline(seed, seconds=300)[0]
    for segment in whole[seed::4]:
        cut = int((segment.end + 1 + 0.002) * RATE)
        changed = model(np.concatenate([ROWS[:cut], other[cut:]])).segments
        assert_same(
            [s for s in changed if s.end <= segment.end + 0.002],
            [s for s in whole if s.end <= segment.end + 0.002],
        )


@pytest.mark.parametrize("variant", ["modern", "delayed", "paper"])
@pytest.mark.parametrize("rows", [1, 2, 5, 40])
def test_short_and_blank_features_stay_inside_their_time(trained, variant, rows):
    result = trained(variant).model(np.zeros((rows, CHANNELS)), min_score=0)
    assert result.duration == rows / RATE
    assert np.isfinite(result.timeline.scores).all()
    assert all(0 <= s.start < s.end <= result.duration and 0 <= s.score <= 1 for s in result.segments)


def test_features_at_another_rate_and_layout_give_the_same_times(trained):
    model = trained().model
    doubled = np.asfortranarray(ROWS.repeat(2, axis=0).astype(">f8"))[:, None]
    assert_same(model(doubled, feature_fps=2 * RATE).segments, model(ROWS).segments)


def test_threads_share_one_model(trained):
    model = trained().model
    inputs = [ROWS[: 100 * count] for count in range(1, 9)] * 3
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model, inputs)) == model(inputs)


@pytest.mark.parametrize(
    ("features", "reason"),
    [
        (ROWS[:, :5], "5 values in a row, not 12. Use the same extractor"),
        (ROWS.T, "Transpose it"),
        (ROWS[:0], "a row for each moment"),
        (ROWS[:, 0], "a row for each moment"),
        (np.where(np.arange(len(ROWS))[:, None] == 9, np.nan, ROWS), "NaN or a huge value in row 9"),
        (np.array([[{"a": 1}]]), "not a whole array of numbers"),
    ],
)
def test_unusable_features_are_refused(trained, tmp_path, features, reason):
    np.save(tmp_path / "bad.npy", features)
    with pytest.raises(MediaError, match=reason):
        trained().model(tmp_path / "bad.npy")


def test_what_cannot_take_effect_is_refused(trained, tmp_path):
    made = trained()
    with pytest.raises(MediaError, match="trained on features"):
        made.model(tmp_path / "hall.mp4")
    with pytest.raises(UsageError, match="only at that rate"):
        made.model(ROWS, fps=9)
    with pytest.raises(BundleError, match="cannot read new ones"):
        made.model.with_phrases("a dog")
    with pytest.raises(BackendError, match="int8"):
        kinelens.load(made.bundle, precision="int8")
    with pytest.raises(BackendError, match="int8"):
        kinelens.export(made.training.checkpoint, tmp_path / "small", precision="int8")
    with pytest.raises(BundleError, match="is a checkpoint, not a bundle"):
        kinelens.load(made.training.checkpoint)


def test_the_commands_run_a_folder_and_score_their_own_submission(trained, labels, cli, tmp_path):
    bundle, submission, report = trained().bundle, tmp_path / "results.json", tmp_path / "run.html"
    status, output, _ = cli(
        "run",
        bundle,
        labels.parent,
        "--json",
        "--min-score",
        0,
        "--submission",
        submission,
        "--report",
        report,
    )
    assert (status, len(output.splitlines())) == (0, 10)
    assert "=wave" in report.read_text()
    status, direct, messages = cli("eval", bundle, labels, "--json", "--report", tmp_path / "eval.html")
    assert status == 0
    assert "was trained on 8 of the 10 videos" in messages
    assert json.loads(cli("eval", submission, labels, "--json")[1])["map"] == json.loads(direct)["map"]
    assert cli("eval", submission, labels, "--threads", 1)[0] == 2


def test_running_and_scoring_import_no_framework(trained, labels):
    code = (
        "import sys, kinelens; kinelens.evaluate(*sys.argv[1:]); "
        "print({'torch', 'timm', 'kinelens_export'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, trained().bundle, labels], text=True)
        == "set()\n"
    )


def test_a_released_bundle_still_runs():
    assert unseen_map(kinelens.load(RELEASED / "bundle-format-2")) >= 0.95


def test_a_released_checkpoint_still_opens():
    segments = Eager(RELEASED / "checkpoint-format-1").on_features(ROWS)
    assert_same(segments, kinelens.load(RELEASED / "bundle-format-2")(ROWS).segments, flips=1)


def test_a_manifest_with_other_labels_is_refused(trained, tmp_path):
    folder = shutil.copytree(trained().bundle, tmp_path / "edited")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["tasks"]["locate"]["labels"].pop()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match="not trained on 2 labels"):
        kinelens.load(folder)


def test_eval_takes_the_rate_of_features_from_their_duration(trained, tmp_path):
    np.save(tmp_path / "new.npy", ROWS.repeat(3, axis=0))
    events = [{"segment": [start, end], "label": label} for start, end, label in EVENTS]
    (tmp_path / "annotations.json").write_text(json.dumps({"new": {"duration": 300, "annotations": events}}))
    assert kinelens.evaluate(trained().bundle, tmp_path, tious=[0.5]).mean_ap >= 0.95

import csv
import json

import pytest

import kinelens
from kinelens.errors import DataError, UsageError
from kinelens.evaluation.evaluate import evaluate
from kinelens.outputs import saving, writer_for
from kinelens.tasks.locate.formats import submission_keys, to_submission
from tests.find.colour_bundle import write_colour_bundle
from tests.find.scenes import film

HEADER = "video,start,end,label,score\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return kinelens.load(write_colour_bundle(tmp_path_factory.mktemp("bundle") / "colours", ["Red", "=blue"]))


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """The blue square in b.mp4 is not annotated, and the last red one is not there."""
    folder = tmp_path_factory.mktemp("footage")
    film(folder / "a.mp4", 6, [(1, 3, "red"), (2, 5, "blue")])
    film(folder / "b.mp4", 3, [(1, 2, "blue")])
    (folder / "labels.csv").write_text("a,1,3,red\na,2,5,=blue\na,5,6,red\nb\n")
    return folder


@pytest.fixture
def truth(write):
    def video(subset, *spans):
        segments = [{"segment": span, "label": "fall"} for span in spans]
        return {"subset": subset, "duration": 1800, "annotations": segments}

    videos = {"a": video("val", [0, 10], [20, 30]), "quiet": video("val"), "seen": video("train", [0, 10])}
    return write("truth.json", videos)


def test_a_model_is_scored_at_its_threshold(model, footage):
    evaluation = evaluate(model.bundle.folder, footage)
    assert (evaluation.subset, evaluation.failures, evaluation.notes) == ("all", [], [])
    assert {score.label: score.tally.recall for score in evaluation.classes} == {"=blue": 1, "red": 0.5}
    assert evaluation.min_score == model.min_score
    assert evaluation.tally.false_alarms_per_hour == pytest.approx(3600 / 9)


@pytest.mark.parametrize("name", ["found.jsonl", "found.csv", "submission.json"])
def test_what_run_writes_scores_as_the_model_does(model, footage, write, name):
    results = model([footage / "a.mp4", footage / "b.mp4"], min_score=0)
    path = write(name, to_submission(results))
    if name != "submission.json":
        with saving(path, writer_for(path, ["locate"], [])) as add:
            for result in results:
                add(result)
    assert evaluate(path, footage).to_dict() == evaluate(model, footage).to_dict()


def test_videos_that_the_model_has_seen_are_pointed_out(model, footage, monkeypatch):
    monkeypatch.setattr(type(model), "use_of", lambda _, path: {"a": "training", "b": "threshold"}[path.stem])
    trained, tuned = evaluate(model, footage).notes
    assert "was trained on 1 of the 2 videos" in trained
    assert "threshold chosen on 1 of the 2 videos" in tuned


def test_a_video_that_fails_counts_as_missed(model, footage, write):
    write("a.mp4", (footage / "a.mp4").read_bytes())
    write("broken.mp4")
    evaluation = evaluate(
        model, write("labels.csv", "a,1,3,red\nbroken,1,3,red\nbroken,0,1,green"), tious=[0.5]
    )
    assert ["broken.mp4 is not a video" in failure for failure in evaluation.failures] == [True]
    assert {score.label: score.mean_ap for score in evaluation.classes} == {
        "=blue": None,
        "green": 0,
        "red": 0.5,
    }
    assert evaluation.tally.seconds == 6
    assert [note.split(": ")[1] for note in evaluation.notes] == ["'green'.", "'=blue'."]


def test_figures_worked_by_hand(truth, write):
    rows = "a.mp4,0,10, Fall,0.9\nquiet,0,9,fall,0.8\na,20,26,fall,0.4\nseen,50,60,fall,1\nother,0,1,fall,1"
    evaluation = evaluate(write("found.csv", HEADER + rows), truth)
    figures = evaluation.to_dict()
    assert (figures["subset"], figures["videos"]) == ("validation", 2)
    assert (figures["map"]["0.6"], figures["map"]["0.65"]) == pytest.approx((5 / 6, 1 / 2))
    assert figures["mean_ap"] == pytest.approx((3 * 5 / 6 + 7 / 2) / 10)
    assert figures["notes"] == ["Predictions for videos that are not annotated are left out: other."]
    assert "recall 50.0%, precision 50.0%, 1 false alarm (1.0 an hour)" in evaluation.to_table()

    chosen = evaluate(truth.with_name("found.csv"), truth, subset="all", tious=[0.4, 0.2], min_score=0.3)
    assert (list(chosen.maps), chosen.match_tiou) == ([0.2, 0.4], 0.4)
    assert (chosen.tally.recall, chosen.tally.false_alarms) == (2 / 3, 2)


def test_unknown_figures_are_null(write):
    figures = evaluate(
        write("found.csv", HEADER + "a,0,1,fall,1"), write("quiet.csv", HEADER + "a")
    ).to_dict()
    assert (figures["mean_ap"], figures["auc"], figures["threshold"]["false_alarms"]) == (None, None, 1)
    assert figures["threshold"]["recall"] is figures["threshold"]["false_alarms_per_hour"] is None


def test_finding_nothing_scores_zero(truth, write):
    assert evaluate(write("found.csv", HEADER), truth).mean_ap == 0


def test_proposals_give_only_recall(truth, write, tmp_path):
    evaluation = evaluate(write("found.json", {"results": {"a": [{"segment": [0, 10], "score": 1}]}}), truth)
    assert (evaluation.mean_ap, evaluation.tally, evaluation.average_recalls[-1]) == (None, None, 0.5)
    assert "mAP" not in evaluation.to_table()
    evaluation.save(tmp_path / "page.html")
    assert "AUC 49.5%" in (tmp_path / "page.html").read_text()


def test_duplicate_annotations_are_kept_and_pointed_out(write):
    evaluation = evaluate(write("found.csv", "a,0,1,x,1"), write("truth.csv", "a,0,1,x\na,0,1,x"))
    assert (evaluation.mean_ap, evaluation.notes) == (
        0.5,
        ["1 event is annotated twice, and must be found twice."],
    )


def test_thumos_counts_findings_in_videos_that_it_does_not_list(write):
    found = write("found.csv", "background,0,1,Diving,0.9\na,0,1,Diving,0.8")
    assert evaluate(found, write("Diving_test.txt", "a 0 1")).mean_ap == 0.5


def test_a_namesake_in_another_folder_is_another_video(write):
    found = write("found.csv", "site/cam2/a.mp4,5,6,x,0.9\nsite/cam1/a.mp4,0,1,x,0.8")
    assert evaluate(found, write("truth.csv", "cam1/a.mp4,0,1,x")).mean_ap == 1


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("other,0,1,x,1", {}, DataError, "predictions for 'other', but the videos to score are 'a', 'quiet'"),
        ("seen,0,1,x,1", {}, DataError, "Choose their subset with --subset"),
        ("a,0,1,x,high", {}, DataError, "line 1: the score is 'high'"),
        ("a,0,1,x,1\na,0,1,,1", {}, DataError, "line 2: the label is empty"),
        ('{"a": [{"segment": [0, 1], "score": 1}, {"segment": [2, 3]}]}', {}, DataError, "only some"),
        ("a 0 1 7 0.5", {}, DataError, "detclasslist.txt"),
        ('{"a": {"annotations": []}}', {}, DataError, "holds no predictions"),
        (HEADER, {"subset": "test"}, UsageError, "Choose from: all, training, validation"),
        (HEADER, {"tious": [50]}, UsageError, "at most 1"),
        (HEADER, {"protocol": "coco"}, UsageError, "no protocol called 'coco'"),
        (HEADER, {"min_score": 2}, UsageError, "from 0 to 1"),
        (HEADER, {"feature_fps": 3}, UsageError, "none are run here"),
    ],
)
def test_mistakes_are_explained(truth, write, text, options, error, message):
    with pytest.raises(error, match=message):
        evaluate(write("found.txt", text), truth, **options)


def test_saving(model, footage, tmp_path):
    evaluation = evaluate(model, footage, tious=[0.5])
    evaluation.save(tmp_path / "scores.json")
    assert json.loads((tmp_path / "scores.json").read_text()) == evaluation.to_dict()
    evaluation.save(tmp_path / "scores.csv")
    rows = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert [(row["label"], row["recall"]) for row in rows] == [("'=blue", "1.0"), ("red", "0.5")]
    for path, message in [(footage / "labels.csv", "also an input"), (tmp_path / "a.vtt", "Cannot tell")]:
        with pytest.raises(UsageError, match=message):
            evaluation.save(path)


def test_submissions_are_keyed_as_activitynet_expects(model, footage):
    submission = json.loads(to_submission([model(footage / "b.mp4")]))
    assert list(submission) == ["version", "results", "external_data"]
    assert submission["results"]["b"][0]["segment"] == pytest.approx([1, 2], abs=0.13)
    assert submission_keys(["x/v_bYUmtLBL7W4.mp4", "v_hall.npy"]) == ["bYUmtLBL7W4", "v_hall"]
    with pytest.raises(UsageError, match="would both be 'a'"):
        submission_keys(["monday/a.mp4", "tuesday/a.mp4"])

import shutil

import pytest

from kinelens.errors import DataError
from kinelens.evaluation.events.dataset import read_photos
from kinelens.evaluation.events.labels import matching_labels, words_in


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def read(data, root, **options):
    photos = read_photos(data, **options).photos
    return sorted((str(p.path.relative_to(root)), p.label, p.subset) for p in photos)


def test_folders_with_subsets_in_any_spelling(tmp_path):
    touch(
        tmp_path,
        "Train/Wedding/a.JPG",
        "Train/Wedding/day 2/b.png",
        "Train/fair/.hidden.jpg",
        "Train/fair/c.jpg",
    )
    touch(tmp_path, "val/wedding/d.jpg", "val/wedding/notes.txt", "extra/e.jpg", "Train/loose.jpg")
    assert read(tmp_path, tmp_path) == [
        ("Train/Wedding/a.JPG", "Wedding", "training"),
        ("Train/Wedding/day 2/b.png", "Wedding", "training"),
        ("Train/fair/c.jpg", "fair", "training"),
        ("val/wedding/d.jpg", "Wedding", "validation"),
    ]
    assert "2 images" in read_photos(tmp_path).notes[0]


def test_an_event_may_be_called_train(tmp_path):
    touch(tmp_path, "train/a.jpg", "bus/b.jpg")
    assert read(tmp_path, tmp_path) == [("bus/b.jpg", "bus", None), ("train/a.jpg", "train", None)]


@pytest.mark.parametrize(
    "text",
    [
        'image,event\na.jpg,"fair, big"\nb.jpg,wedding\n',
        "\ufeffOurs\r\n\r\nLabel;File Name;notes\r\nfair, big;A.JPG;x\r\n;;\r\nwedding;photos\\b.jpg;\r\n",
        "a.jpg\tfair, big\nb.jpg\twedding",
        'id,class,path\n1,"fair,  big",a\n2,wedding,photos/b.jpg\n3,Wedding,b.jpg\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (touch(tmp_path, "photos/a.jpg", "photos/b.jpg") / "labels.csv").write_text(text, newline="")
    (tmp_path / "classes.csv").write_text("number,meaning\n1,fair\n")
    wanted = [("photos/a.jpg", "fair, big", None), ("photos/b.jpg", "wedding", None)]
    assert read(tmp_path / "labels.csv", tmp_path) == read(tmp_path, tmp_path) == wanted


def test_a_table_for_each_subset_with_the_same_file_names(tmp_path):
    touch(tmp_path, "train/1.jpg", "test/1.jpg")
    (tmp_path / "train_labels.csv").write_text("image,label\n1.jpg,fair\n")
    (tmp_path / "Test.csv").write_text("image,label\n1.jpg,wedding\n")
    assert read(tmp_path, tmp_path) == [
        ("test/1.jpg", "wedding", "test"),
        ("train/1.jpg", "fair", "training"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,event\na.jpg,fair\na.jpg,wedding", "line 3: a.jpg is 'wedding' here and 'fair' in"),
        (
            "image,event\na.jpg,\nc.jpg,fair",
            r"2 problems:\n.*line 2: a row needs.*\n.*line 3: 'c.jpg' is not in",
        ),
        ("image,event\na.jpg,fair,big", "line 2: 'big' is in a column with no heading"),
        ("image,event\n", "no rows below its header"),
        ("image,event,event\na.jpg,x,y", "two columns are 'event'"),
        ("what,ever\na,b", "cannot tell the image and the event"),
        ("image,occasion type\na.jpg,fair", "cannot tell the image and the event"),
    ],
)
def test_mistakes_in_a_table_are_named(tmp_path, text, message):
    (touch(tmp_path, "a.jpg") / "labels.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_photos(tmp_path / "labels.csv")


def test_folders_and_a_table_that_both_give_labels_are_ambiguous(tmp_path):
    (touch(tmp_path, "day1/a.jpg", "day2/b.jpg") / "labels.csv").write_text("image,event\na.jpg,fair\n")
    with pytest.raises(DataError, match=r"Both the folders .* and labels\.csv"):
        read_photos(tmp_path)
    shutil.rmtree(tmp_path / "day1"), shutil.rmtree(tmp_path / "day2"), (tmp_path / "labels.csv").unlink()
    with pytest.raises(DataError, match="has no labelled images"):
        read_photos(touch(tmp_path, "a.jpg"))


def test_labels_match_across_spellings_unless_that_is_ambiguous():
    assert [words_in(n) for n in ("5--Car_Accident", "TallBuilding", "4th of July", "2019 party", "12")] == [
        *("Car Accident", "Tall Building", "4th of July", "2019 party", "12")
    ]
    annotated = ["5--Car_Accident", "18--Concerts", "Other", "1-party", "2-party", "FAIR"]
    assert matching_labels(annotated, ["car accident", "concert", "background", "party", "fair"]) == {
        "5--Car_Accident": "car accident",
        "18--Concerts": "concert",
        "Other": "background",
        "FAIR": "fair",
    }

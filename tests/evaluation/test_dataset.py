"""Finding the annotations in a folder, and the media that they name."""

import numpy as np
import pytest

from kinelens.errors import DataError
from kinelens.evaluation.locate.dataset import read_dataset
from tests.find.scenes import film


def table(*names):
    return "video,start,end,label\n" + "".join(f"{name},1,2,x\n" for name in names)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("hall", "videos/Hall.MP4"),
        ("hall.mov", "videos/Hall.MP4"),
        ("hall.npy", "features/hall.npy"),
        ("C:\\Users\\me\\cam2\\door.mp4", "videos/cam2/door.mp4"),
        ("cam1/door", "videos/cam1/door.mp4"),
        ("bYUmtLBL7W4", "videos/v_bYUmtLBL7W4.mkv"),
        ("take.2", "videos/take.2.mp4"),
    ],
)
def test_a_name_leads_to_its_file(write, tmp_path, name, meant):
    files = [
        "Hall.MP4",
        "cam1/door.mp4",
        "cam2/door.mp4",
        "v_bYUmtLBL7W4.mkv",
        "take.2.mp4",
        ".trash/hall.mp4",
    ]
    for file in [*(f"videos/{file}" for file in files), "features/hall.npy"]:
        write(file)
    write("labels.csv", table(name))
    assert [video.path for video in read_dataset(tmp_path)] == [tmp_path / meant]


def test_a_feature_rate_chooses_features_and_gives_their_duration(write, tmp_path):
    write("a.mp4")
    np.save(tmp_path / "a.npy", np.zeros((30, 4)))
    write("annotations.json", {"a": {"feature_fps": 3, "annotations": []}})
    write("predictions.json", {})
    assert [(video.path.name, video.duration) for video in read_dataset(tmp_path)] == [("a.npy", 10)]


def test_linked_folders_are_searched_once(write, tmp_path):
    write("disk/a.mp4")
    labels = write("set/labels.csv", table("a"))
    (tmp_path / "set" / "videos").symlink_to(tmp_path / "disk")
    (tmp_path / "disk" / "back").symlink_to(tmp_path / "set")
    assert [video.path for video in read_dataset(labels)] == [tmp_path / "set/videos/a.mp4"]


def test_spellings_of_one_file_are_one_video(write):
    labels = write("labels.csv", table("a.mp4", "A", "videos/a.mp4"))
    assert [len(video.events) for video in read_dataset(labels, need_media=False)] == [2, 1]
    write("videos/a.mp4")
    assert [[event.video for event in video.events] for video in read_dataset(labels)] == [["a.mp4"] * 3]


def test_only_chosen_videos_need_their_own_file(write):
    path = write("train/1.mp4")
    labels = write("labels.csv", "train/1.mp4,1,2,x,Train\ntest/1.mp4,1,2,x,test\ntest/2.mp4,,,,test\n")
    chosen = read_dataset(labels, choose=lambda videos: [v for v in videos if v.subset == "training"])
    assert [(video.path, len(video.events)) for video in chosen] == [(path, 1)]
    with pytest.raises(DataError, match=r"line 2: 'test/1\.mp4' and another name both lead to"):
        read_dataset(labels)


def test_all_problems_come_at_once_with_their_rows(write, tmp_path):
    film(tmp_path / "short.mp4", 0.5, [])
    write("cam1/door.mp4"), write("cam2/door.mp4")
    labels = write("labels.csv", table("short", "door", *(f"lost{n}" for n in range(12))) + "short,0.4,0.2,x")
    with pytest.raises(DataError) as raised:
        read_dataset(labels)
    lines = str(raised.value).splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("15 problems:", "  and 5 more", 12)
    assert "line 16: the end, 0.2, is before the start" in lines[1]
    assert "line 2: it starts at 0:01.0, but 'short' ends at 0:00.5" in lines[2]
    assert "line 3: 'door' could be cam1/door.mp4, cam2/door.mp4" in lines[3]
    assert "line 4: 'lost0' is not in" in lines[4]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a.csv", "b.json"], "holds a.csv, b.json. Name the annotation file"),
        (["fold1/annotations.json", "fold2/annotations.json"], "Name one of .*fold1, .*fold2"),
        ([], "holds no annotations"),
    ],
)
def test_a_folder_must_have_one_set_of_annotations(write, tmp_path, files, message):
    for file in files:
        write(file)
    with pytest.raises(DataError, match=message):
        read_dataset(tmp_path)


def test_a_public_data_set(shared_data):
    videos = read_dataset(shared_data / "fir-overhead")
    assert (len(videos), sum(len(video.events) for video in videos)) == (14, 186)
    assert all(video.path.stem == video.name for video in videos)

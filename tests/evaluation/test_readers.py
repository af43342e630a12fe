"""Each format, as people save and type it."""

import csv
import io
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinelens.errors import DataError, UsageError
from kinelens.evaluation.locate.dataset import read_dataset
from kinelens.evaluation.readers.text import MAX_BYTES
from tests.find.scenes import film

SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)
CLEAN = "video,start,end,label\na.mp4,1.5,65.3,fall\na.mp4,3,3700,fall\nb.mp4\n"
EXPECTED = {"a.mp4": [("fall", 1.5, 65.3), ("fall", 3, 3700)], "b.mp4": []}
HEADER = "video,start,end,label\n"


def content(path, **options):
    videos = read_dataset(path, need_media=False, **options)
    return {video.name: [event[1:4] for event in video.events] for video in videos}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.5", "1,5").replace("65.3", "65,300"),
        CLEAN.replace("1.5", '"1,5"').replace("65.3", '"1:05,3"').replace("3700", '"3.700,0"'),
        CLEAN.replace("1.5", "0:00:01.5").replace("65.3", "1:05.3").replace("3700", "1:01:40"),
        CLEAN.replace("1.5", "1.5 s").replace("65.3", "1m5.3s").replace("3700", "61:40"),
        CLEAN.replace("3700,fall", "3700, FALL "),
        CLEAN.removeprefix(HEADER),
        "Falls, week 3\n\n" + CLEAN.replace("\nb.mp4", "\n,,,\n\n# quiet\nb.mp4,,,"),
        CLEAN.replace("a.mp4,3", HEADER + "a.mp4,3"),
        CLEAN.replace(HEADER, "File Name,Start Time (s),END_SEC,Activity\n"),
        CLEAN.replace("label", "label,").replace("3700,fall", "3700,fall,hard to see"),
        ',class,notes,to,from,clip\n0,fall,"two\nlines",65.3,1.5,a.mp4\n1,fall,,3700,3,a.mp4\n2,,,,,b.mp4',
    ],
)
def test_a_spreadsheet_reads_the_same_however_it_was_saved(write, text):
    assert content(write("labels.csv", text)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", HEADER + "a,5,2,x", "line 2: the end, 2, is before the start, 5"),
        ("a.csv", HEADER + "\na,5,5,x", "line 3: the start and the end are both '5'"),
        ("a.csv", HEADER + "a,-1,5,x", "line 2: the start is -1"),
        ("a.csv", HEADER + "a,soon,5,x", "line 2: the start is 'soon'. Write seconds"),
        ("a.csv", HEADER + "a,1,1:75,x", "the end is '1:75'"),
        ("a.csv", HEADER + "a,1,00:00:02:12,x", "the end is '00:00:02:12'"),
        ("a.csv", HEADER + "a,1,nan,x", "the end is 'nan'"),
        ("a.csv", HEADER + "a,1,1e99,x", "lies in no video"),
        ("a.csv", HEADER + 'a,1,"1,234",x', "line 2: '1,234' could have .* Write 1234, or 1,2340"),
        ("a.csv", HEADER + "a,1,5,2,5,x", "line 2: '5' is in a column with no heading"),
        ("a.csv", HEADER + "a,1,2,x\n,3,4,x", "line 3: the video's name is empty"),
        ("a.csv", HEADER + "a,1,2,", "line 2: the label is empty"),
        ("a.csv", HEADER + 'a,1,2,"x\nb,3,4,y\n', "line 2: a quote"),
        ("a.csv", "video,start,end,label,set\na,1,2,x,train\na.mp4,3,4,x,val", "line 3: 'a' has the subsets"),
        ("a.csv", "video,start_ms,end_ms,label\na,1,2,x", "no column called start or end"),
        ("a.csv", "video,start,end,label,Label\na,1,2,x,y", "two columns are 'label'"),
        ("a.csv", "a,x,1,2", "Begin the file with a header"),
        ("a.csv", HEADER, "lists no videos"),
        ("a.csv", "", "is empty"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.csv", (HEADER + "café,1,2,x").encode("cp1252"), "not UTF-8"),
        ("a.xlsx", b"PK", "is a workbook"),
        ("a.json", '{\n"database": {,}}', "line 2, column 14"),
        ("a.json", '{"a": {"annotations": []}, "a": {"annotations": []}}', "the key 'a' occurs twice"),
        pytest.param("a.json", "[" * 100_000, "nested too deeply", id="deep"),
        ("a.json", {"results": {"a": []}}, "It holds predictions"),
        ("a.json", {"a": {"annotations": [{"segment": [1], "label": "x"}]}}, "video 'a', segment 1"),
        (
            "a.json",
            {"a": {"duration": 9, "annotations": [{"segment": [10, 11], "label": "x"}]}},
            "ends at 0:09",
        ),
        ("Diving_test.txt", "a 1 2\nb 1", "line 2: it is 'b 1'"),
    ],
)
def test_a_mistake_is_named_with_its_place(write, name, text, message):
    with pytest.raises(DataError, match=message):
        content(write(name, text))


def test_a_file_over_the_limit_is_refused(write):
    with (path := write("huge.csv")).open("r+b") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(DataError, match="limit of 256 MB"):
        content(path)


@SEEDED
@given(
    st.lists(st.tuples(st.integers(0, 10**7), st.integers(1, 10**5)), min_size=1, max_size=5),
    st.from_regex(r"[=a-z][a-z,;\"' é]{0,8}[a-z]", fullmatch=True).map(lambda text: " ".join(text.split())),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.booleans(),
)
def test_any_written_table_reads_back(tmp_path_factory, spans, label, separator, mark, as_clock):
    def spell(hundredths):
        whole, fraction = divmod(hundredths, 100)
        lead = f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}" if as_clock else whole
        return f"{lead}{mark}{fraction:02}"

    text, cell = io.StringIO(), f"'{label}" if label[0] == "=" else label
    rows = [["a", spell(start), spell(start + length), cell] for start, length in spans]
    csv.writer(text, delimiter=separator).writerows([["video", "start", "end", "label"], *rows])
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_bytes(text.getvalue().encode())
    assert content(path) == {"a": [(label, start / 100, (start + length) / 100) for start, length in spans]}


@pytest.mark.parametrize("wrapped", [True, False])
def test_activitynet(write, wrapped):
    segment = {"segment": [1, "2.5"], "label": "fall"}
    videos = {"a": {"subset": "Testing", "duration": 9, "feature_fps": 3, "annotations": [segment, segment]}}
    path = write("a.json", {"version": "1.3", **({"database": videos} if wrapped else videos)})
    (video,) = read_dataset(path, need_media=False)
    assert (video.subset, video.duration, video.feature_rate) == ("test", 9, 3)
    assert video.events == [("a", "fall", 1, 2.5, 1)] * 2


def test_thumos_folders(write, tmp_path):
    write("annotation_val/Golf_Swing_val.txt", "v1  1.5 2\r\n\r\n")
    write("annotation_val/Ambiguous_val.txt", "v1 5 6\n")
    write("annotation_val/Diving_val.txt", "")
    write("annotation_test/Diving_test.txt", "v2\t3\t4")
    path = write("videos/v1.mp4")
    test, validation = read_dataset(tmp_path, need_media=False)
    assert (test.subset, test.events) == ("test", [("v2", "Diving", 3, 4, 1)])
    assert (validation.subset, validation.ignored) == ("validation", [(5, 6)])
    assert [(v.path, v.events[0].label) for v in read_dataset(tmp_path / "annotation_val")] == [
        (path, "Golf_Swing")
    ]


def frames(label, first, last):
    return {"ranges": [{"start": first, "end": last}], "timelinelabels": [label]}


def annotation(*values, **fields):
    return {"result": [{"type": "timelinelabels", "value": value} for value in values], **fields}


def task(number, video, *annotations, **data):
    return {"id": number, "data": {"video": video, **data}, "annotations": list(annotations)}


def test_label_studio_takes_one_submitted_annotation_a_task(write):
    old, new = (
        annotation(frames(x, 11, 20), updated_at=f"2026-0{n}") for n, x in enumerate(["old", "new"], 1)
    )
    cancelled = annotation(was_cancelled=True, updated_at="2026-09")
    tasks = [
        task(1, "latest.mp4", new, old, cancelled),
        task(2, "agreed.mp4", {**old, "ground_truth": True}, new),
        task(3, "quiet.mp4", annotation()),
        task(4, "skipped.mp4", cancelled),
        task(5, "untouched.mp4"),
        task(6, "sound.mp4", annotation({"start": 0.5, "end": 2, "labels": ["new"]})),
    ]
    assert content(write("export.json", tasks), label_fps=10) == {
        "latest.mp4": [("new", 1, 2)],
        "agreed.mp4": [("old", 1, 2)],
        "quiet.mp4": [],
        "sound.mp4": [("new", 0.5, 2)],
    }


def test_label_studio_json_min(write):
    records = [
        {"id": 1, "video": "a.mp4", "fps": 10, "annotation_id": 1, "videoLabels": [frames("old", 1, 5)]},
        {"id": 1, "video": "a.mp4", "fps": 10, "annotation_id": 2, "videoLabels": [frames("new", 1, 1)]},
        {"id": 2, "video": "quiet.mp4", "annotation_id": 3},
        {"id": 3, "video": "untouched.mp4"},
    ]
    assert content(write("export.json", records)) == {"a.mp4": [("new", 0, 0.1)], "quiet.mp4": []}


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/8a3f2c1b-hall_1.mp4",
        f"/data/local-files/?d={quote('site/hall (1).mp4', safe='')}",
        "s3://bucket/hall%20(1).mp4?signature=1",
    ],
)
def test_label_studio_addresses_lead_to_the_file(write, address):
    path = write("videos/hall (1).mp4")
    export = write("export.json", [task(1, address, annotation(frames("x", 1, 5)), fps=5)])
    assert [video.path for video in read_dataset(export)] == [path]


def test_label_studio_frame_rate_is_never_guessed(write, tmp_path):
    def end(rate, *other_regions, **options):
        film(tmp_path / "a.mp4", 0.5, [], rate)
        export = write("export.json", [task(7, "a.mp4", annotation(frames("x", 1, 6), *other_regions))])
        return read_dataset(export, **options)[0].events[0].end

    assert (end(24), end(25), end(30, label_fps=12)) == (6 / 24, 6 / 25, 6 / 12)
    assert end(30, {"framesCount": 10, "duration": 0.5, "sequence": []}) == 6 / 20
    with pytest.raises(DataError, match=r"task 7: .*frameRate.*own rate is 30\. Give --label-fps"):
        end(30)
    with pytest.raises(UsageError, match="these times are seconds"):
        content(write("a.csv", CLEAN), label_fps=25)


KEYS = (
    "database annotations segment label duration subset data video fps result value ranges start end labels"
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a.mp4", "1:05"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=6,
)


@SEEDED
@given(JSON, st.integers(0, 5))
def test_any_json_gives_sound_events_or_a_message(tmp_path_factory, odd, place):
    shapes = [
        odd,
        {"a": {"annotations": [odd], "duration": odd}},
        {"a": {"annotations": [{"segment": [0, odd], "label": odd}]}},
        [task(1, odd, odd)],
        [task(1, "a", annotation(odd, {"ranges": odd, "timelinelabels": odd}), fps=5)],
        [task(1, "a", annotation(frames("x", 1, odd)), fps=odd)],
    ]
    (path := tmp_path_factory.getbasetemp() / "odd.json").write_text(json.dumps(shapes[place]))
    try:
        videos = content(path, media=tmp_path_factory.mktemp("none"))
    except DataError as error:
        assert "odd.json" in str(error)
    else:
        assert all(label and 0 <= start <= end for events in videos.values() for label, start, end in events)

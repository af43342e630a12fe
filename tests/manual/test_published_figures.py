"""The manual's tables and chart are those of the recorded run."""

from benchmarks.models import recorded
from benchmarks.speed.cases import HOUR, SUBJECTS
from benchmarks.speed.publish import published
from benchmarks.speed.tables import TABLES


def test_the_pages_show_what_was_recorded():
    for path, content in published(recorded("speed")).items():
        assert path.read_text("utf-8") == content, f"{path} is stale. Run: make bench BENCH=--only"


def test_no_row_is_left_out_and_a_lost_one_is_marked():
    figures = recorded("speed")
    timed = sum(title != HOUR for subject in SUBJECTS.values() for title in subject.inputs)
    assert TABLES["warm"](figures).count("\n") == 2 + timed
    figures["saliency: thumbnail"]["warm"] |= {"kinelens": 0.004, "OpenVINO": 0.002}
    assert "2.00 ms (**0.50x, under 1**)" in TABLES["warm"](figures)

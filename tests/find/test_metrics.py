import json

import numpy as np

from benchmarks.find.metrics import Event, mean_average_precision


def test_the_benchmarks_map_is_mmaction2s(shared_data):
    names = ("gt.json", "result.json", "expected.json")
    videos, results, expected = (
        json.loads((shared_data / "mmaction2-anet-eval" / n).read_text()) for n in names
    )
    truth = [
        Event(name[2:], a["label"], *a["segment"]) for name, v in videos.items() for a in v["annotations"]
    ]
    found = [
        Event(name, d["label"], *d["segment"], d["score"])
        for name, v in results["results"].items()
        for d in v
    ]
    ours = [mean_average_precision(found, truth, threshold) / 100 for threshold in expected["tiou"]]
    np.testing.assert_allclose(ours, expected["mAP"], atol=1e-6)

"""Training with the defaults on public data. The floors lie under the lowest seed in docs/locate.md."""

import pytest

import kinelens
from benchmarks.locate.data import DATA_SETS, FIR, GTEA, SALADS

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize(("name", "floor"), [(SALADS, 0.65), (GTEA, 0.63), (FIR, 0.66)])
def test_the_default_bundle_keeps_its_accuracy(shared_data, tmp_path, name, floor):
    data = DATA_SETS[name]
    kinelens.train("locate", data.folder, tmp_path / "checkpoint")
    kinelens.export(tmp_path / "checkpoint", tmp_path / "bundle")
    assert kinelens.evaluate(tmp_path / "bundle", data.folder, tious=data.tious).mean_ap >= floor

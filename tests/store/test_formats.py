import json

import pyarrow.parquet as pq
import pytest

import eojev
from d3_runtime import DecisionError
from tests.support.models import TASK, ChannelModel
from tests.support.scenes import ground, write_raster


@pytest.fixture
def results(tmp_path):
    scene = write_raster(tmp_path / "scene_20240131.tif", ground(16, 16))
    return eojev.run(scene, TASK, model=ChannelModel(), out=tmp_path / "run", tile=8, min_valid=0.5)


def test_a_run_and_its_policy_record_their_dates_and_population(results):
    policy = eojev.calibrate(results, dict.fromkeys(results.table["id"].to_pylist(), "green"))
    assert eojev.open_run(results.path).manifest.scenes[0].dates == ("2024-01-31",)
    assert policy.population.fingerprints == results.manifest.fingerprints
    assert (policy.population.chips, policy.population.min_valid) == (4, 0.5)


def test_a_field_of_a_later_release_is_never_passed_over(results, tmp_path):
    stored = eojev.calibrate(results, threshold=0.5).model_dump()
    stored["rules"]["colour"]["hold_back"] = 0.9
    (tmp_path / "policy.json").write_text(json.dumps(stored))
    with pytest.raises(DecisionError, match=r"rules\.colour\.hold_back, which this release does not know; upgrade"):
        eojev.Policy.load(tmp_path / "policy.json")


@pytest.mark.parametrize("version", [1, 2])
def test_a_manifest_that_lacks_a_field_is_called_damaged(results, version):
    (results.path / "manifest.json").write_text(json.dumps({"format": "eojev-run", "version": version}))
    with pytest.raises(DecisionError, match="is damaged"):
        eojev.open_run(results.path)


def test_a_column_that_is_newer_than_a_part_is_null_in_it(results):
    (part,) = results.path.glob("parts/rows-*")
    pq.write_table(pq.read_table(part).drop_columns("accepted"), part)
    assert eojev.apply(results).table.equals(results.table)


def test_a_lost_feature_file_is_named(results):
    (part,) = results.path.glob("parts/features-*")
    part.unlink()
    with pytest.raises(DecisionError, match=part.name):
        eojev.teach(results.path, {"r0_c0": "red", "r0_c1": "blue"})

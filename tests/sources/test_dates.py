"""Several dates of one ground."""

import json

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import rioxarray
import xarray
from affine import Affine

import eojev
from d3_runtime import DecisionError
from eojev.fitting.pool import Pool
from eojev.sources.kinds import open_source
from eojev.sources.spec import SourceSpec
from eojev.store.folder import RunFolder
from eojev.store.groups import groups_of
from eojev.training.labelled import LabelledChips
from eojev.training.splitting import split
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.scenes import NORTH_UP, UTM, chips_of, ground, pixel_box, write_raster

DATES = ["2021-06-01", "2022-06-01", "2023-06-01"]
ANSWERS = dict(zip(DATES, ["red", "green", "blue"], strict=True))
PLOTS = geopandas.GeoDataFrame({"id": ["a", "b"]}, geometry=[pixel_box(2, 2, 9, 9), pixel_box(40, 20, 44, 24)], crs=UTM)


def painted(date, height=32, width=48, seed=0):
    return np.roll(ground(height, width, seed), DATES.index(date) - 1, axis=0)


def shifted(cols, rows=0):
    return NORTH_UP @ Affine.translation(cols, rows)


def run(source, task=TASK, **options):
    return eojev.run(source, task, **{"model": ChannelModel()} | options)


@pytest.fixture
def files(tmp_path):
    return [write_raster(tmp_path / f"{date}.tif", painted(date)) for date in DATES]


@pytest.fixture
def cube(files):
    arrays = [rioxarray.open_rasterio(file) for file in files]
    return xarray.concat(arrays, "time").assign_coords(time=np.array(DATES, "datetime64[ns]"))


@pytest.mark.parametrize("options", [{"tile": 16}, {"features": PLOTS}])
def test_files_and_a_time_axis_give_a_row_for_each_chip_and_date(files, cube, tmp_path, options):
    results = run(files[::-1], **options)
    frame = results.to_pandas()
    assert frame["date"].value_counts().to_dict() == dict.fromkeys(DATES, 6 if "tile" in options else 2)
    assert frame["answer"].tolist() == frame["date"].map(ANSWERS).tolist()
    assert frame["id"].is_unique
    assert run(cube.transpose("y", "band", "time", "x").chunk(), **options).table.equals(results.table)
    cube.rename("colours").assign_attrs(long_name=["red", "green", "blue"]).to_netcdf(tmp_path / "cube.nc")
    assert run(tmp_path / "cube.nc", **options).table.equals(results.table)


def test_a_time_axis_with_no_tiles_is_a_chip_for_each_date(cube):
    results = run(cube.drop_vars("spatial_ref"))
    assert results.table.select(["date", "answer"]).to_pydict() == {"date": DATES, "answer": list(ANSWERS.values())}
    assert results.to_xarray()["colour"].to_numpy().tolist() == [[0], [1], [2]]


def test_dates_on_other_grids_share_one_and_each_is_a_mosaic(tmp_path):
    first, second, third = DATES
    corner = pyproj.Transformer.from_crs(UTM, 32632, always_xy=True).transform(*shifted(4, 4) @ (0, 0))
    scenes = [
        write_raster(tmp_path / f"west_{first}.tif", painted(first, width=30)),
        write_raster(tmp_path / f"east_{first}.tif", painted(first, width=24, seed=1), transform=shifted(24)),
        write_raster(tmp_path / f"all_{second}.tif", painted(second, width=64)),
        write_raster(
            tmp_path / f"coarse_{third}.tif",
            painted(third, 10, 10),
            crs="EPSG:32632",
            transform=Affine(20, 0, corner[0], 0, -20, corner[1]),
        ),
    ]
    results = run(scenes, tile=16)
    by_date = dict(list(results.to_geopandas().groupby("date")))
    assert all(each.geometry.tolist() == by_date[second].geometry.tolist() for each in by_date.values())
    assert [each["area_m2"].sum() / 100 for each in by_date.values()] == pytest.approx(
        [32 * 48, 32 * 64, 400], rel=0.05
    )
    assert by_date[first]["status"].tolist() == ["ok", "ok", "ok", "nodata"] * 2
    seam = np.concatenate([painted(first, width=30)[..., 16:], painted(first, width=24, seed=1)[..., 6:8]], axis=2)
    assert np.array_equal(results.chip(f"{first}/r0_c1")[0], seam[:, :16].transpose(1, 2, 0))
    statuses = run(scenes, features=PLOTS).to_pandas().pivot(index="feature", columns="date", values="status")
    assert statuses.to_numpy().tolist() == [["ok", "ok", "ok"], ["ok", "ok", "nodata"]]


def test_steps_of_one_day_are_a_mosaic_with_its_clouds_and_statistics():
    bands = np.concatenate([ground(16, 32) * np.uint16(10), np.full((1, 16, 32), 4, np.uint16)])
    bands[3, :, 24:] = 9
    whole = xarray.DataArray(bands, {"band": ["B04", "B03", "B02", "SCL"]}, ["band", "y", "x"])
    times = np.array(["2021-06-01T10:00", "2021-06-01T10:01"], "datetime64[ns]")
    halves = xarray.concat([whole.where(whole.x < 10), whole.where(whole.x >= 10)], "time").assign_coords(time=times)
    joined, plain = (run(each, tile=16, max_cloud=0.3) for each in (halves, whole))
    assert joined.table.drop_columns("date").equals(plain.table)
    assert joined.table["status"].to_pylist() == ["ok", "nodata"]
    assert joined.features("bands").equals(plain.features("bands"))


def test_sites_far_apart_keep_grids_of_their_own(tmp_path):
    scenes = [
        write_raster(tmp_path / f"{site}_{date}.tif", painted(date), transform=shifted(cols, cols))
        for site, cols in {"a": 0, "b": 40_000}.items()
        for date in DATES[:2]
    ]
    results = run(scenes, tile=16)
    assert results.statuses() == {"ok": 24}
    assert len(run(scenes, tile=16, pairs=True).table) == 12
    assert groups_of(results.table, results.manifest, 2).tolist() == [0] * 12 + [1] * 12
    with pytest.raises(DecisionError, match="too far apart"):
        results.to_xarray()


def test_years_in_names_are_dates_and_a_scene_with_none_is_named(tmp_path):
    years = [write_raster(tmp_path / f"farm_{date[:4]}.tif", painted(date)) for date in DATES]
    assert run(years, tile=48).table.select(["id", "date"]).to_pylist()[0] == {"id": "farm_2021/r0_c0", "date": "2021"}
    with pytest.raises(DecisionError, match="other has no date"):
        run([*years, write_raster(tmp_path / "other.tif", ground())], tile=48)


def test_pairs_are_the_chips_of_named_views(files, cube):
    def shown(chips):
        return [(chip.digest, chip.state, chip.geometry) for chip in chips]

    for options in ({"tile": 16}, {"features": PLOTS}, {}):
        named = [chips_of({"before": files[at], "after": files[at + 1]}, "change", **options) for at in (0, 1)]
        for source in (cube, files):
            assert shown(chips_of(source, "change", **options)) == shown(named[0] + named[1])
    paired = run(files, tile=48, pairs=True).table.select(["id", "earlier_date", "date", "answer"]).to_pylist()
    assert list(paired[1].values()) == ["2022-06-01_2023-06-01/r0_c0", DATES[1], DATES[2], "blue"]
    assert len(chips_of(files, "change", tile=48, pairs=False)) == 3
    with pytest.raises(DecisionError, match="needs two dates"):
        run(files[0], tile=16, pairs=True)


def test_a_view_of_one_date_is_shown_beside_each_date_of_another(files, cube):
    chips = chips_of({"base": files[0], "now": cube[1:]}, tile=48)
    assert [chip.state.splitlines()[1:] for chip in chips] == [
        [f"Image 1 is base ({DATES[0]}).", f"Image 2 is now ({date})."] for date in DATES[1:]
    ]
    with pytest.raises(DecisionError, match="only one of a and b has 2021-06-01"):
        chips_of({"a": cube[:2], "b": cube[1:]}, tile=48)


def test_each_date_has_its_own_totals_and_maps(files, tmp_path):
    results = run(files, tile=4, out=tmp_path / "run")
    ids = np.random.default_rng(0).permutation(results.table["id"].to_pylist())[:150]
    results = eojev.apply(results, labels={id: {"colour": ANSWERS[id[:10]], "draw": "random"} for id in ids})
    totals = eojev.estimate(results)["colour"]
    assert (totals["labels"], list(totals["dates"])) == (150, DATES)
    for date, own in totals["dates"].items():
        assert own["classes"][ANSWERS[date]]["area_m2"]["estimate"] == pytest.approx(32 * 48 * 100)
        assert results.counts(date=date)[ANSWERS[date]] == 96
        with rasterio.open(tmp_path / f"run/colour.{date}.tif") as file:
            assert np.array_equal(file.read(1), results.to_xarray()["colour"].sel(time=date))
    assert f"colour on {DATES[2]}: area" in command("estimate", tmp_path / "run").stdout
    assert all(date in command("apply", tmp_path / "run").stdout for date in DATES)
    assert [axes.get_title() for axes in results.plot().axes[:3]] == DATES


def test_a_date_with_no_audit_gets_no_totals(files, caplog):
    results = run(files, tile=16)
    totals = eojev.estimate(results, dict.fromkeys(results.table["id"].to_pylist()[:6], "blue"))["colour"]
    assert list(totals["dates"]) == DATES[:1]
    assert "no totals for 2022-06-01, 2023-06-01" in caplog.text


def test_labels_by_place_keep_to_their_date(files, tmp_path):
    def labelled(results):
        return results.to_pandas().dropna(subset="label")["id"].tolist()

    def applied(labels):
        return labelled(eojev.apply(run(files, tile=48), labels=labels))

    dated = PLOTS.assign(colour="red", date=[np.datetime64(DATES[1]), np.datetime64(DATES[2])])
    assert labelled(run(files, features=dated)) == [f"{DATES[1]}/a", f"{DATES[2]}/b"]
    points = dated.set_geometry(dated.centroid)
    assert applied(points[:1]) == [f"{DATES[1]}/r0_c0"]
    assert applied(points[:1].assign(date=2023)) == [f"{DATES[2]}/r0_c0"]
    assert len(applied(points[:1].drop(columns="date"))) == 3
    with pytest.raises(DecisionError, match="'2020-01-01' is none of the run's dates"):
        applied(points.assign(date="2020/01/01"))
    coded = {"questions": {"colour": COLOUR | {"codes": {1: "red"}}}}
    reference = write_raster(tmp_path / "truth/cover_2023.tif", np.ones((32, 48), "uint8"))
    assert labelled(eojev.apply(run(files, coded, tile=48), labels=reference)) == [f"{DATES[2]}/r0_c0"]


def test_a_stored_run_that_kept_each_date_apart_resumes_so(files, tmp_path, monkeypatch):
    parse = SourceSpec.parse
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(
            SourceSpec,
            "parse",
            lambda *given, **options: parse(*given, **options).model_copy(update={"aligns_dates": False}),
        )
        before = run(files[::-1], "change", tile=16, out=tmp_path / "run")
    manifest = json.loads((tmp_path / "run/manifest.json").read_text())
    del manifest["source"]["aligns_dates"], manifest["presentation"]
    (tmp_path / "run/manifest.json").write_text(json.dumps(manifest))
    after = run(files[::-1], "change", tile=16, out=tmp_path / "run")
    assert after.table.equals(before.table)
    assert len(eojev.open_run(tmp_path / "run").chip(f"{DATES[0]}/r0_c0")) == 1
    with pytest.raises(DecisionError, match="two dates of one ground"):
        after.to_xarray()
    with pytest.raises(DecisionError, match="two dates of one ground"):
        eojev.estimate(after, {f"{DATES[0]}/r0_c0": {"changed": "yes"}})


def test_scenes_of_one_month_or_year_are_not_hidden_in_a_mosaic(tmp_path):
    def scenes(*names):
        return [write_raster(tmp_path / f"{name}.tif", ground(8, 8)) for name in names]

    days = run(scenes("s_2021_06_01", "s_2021_06_21", "s_2021_07_11"), tile=8)
    assert days.table["date"].to_pylist() == ["2021-06-01", "2021-06-21", "2021-07-11"]
    with pytest.raises(DecisionError, match="spring_2021 and autumn_2021 cover the same ground"):
        run(scenes("spring_2021", "autumn_2021", "spring_2022"), tile=8)


def test_neighbouring_orbits_are_each_paired_with_their_own_ground(tmp_path):
    days = {"2021-06-01": 0, "2021-06-03": 30, "2022-06-01": 0, "2022-06-03": 30}
    scenes = [
        write_raster(tmp_path / f"{day}.tif", ground(16, 32), transform=shifted(cols)) for day, cols in days.items()
    ]
    areas = run(scenes, tile=16, pairs=True).to_pandas().groupby(["earlier_date", "date"])["area_m2"].sum()
    assert areas.to_dict() == {("2021-06-01", "2022-06-01"): 51_200, ("2021-06-03", "2022-06-03"): 51_200}


@pytest.mark.parametrize("kind", ["cube", "files", "overviews"])
def test_orbits_that_fill_parts_of_one_extent_are_each_paired_with_their_own_ground(tmp_path, kind):
    west, east = ground(16, 64), ground(16, 64)
    west[..., 40:] = east[..., :32] = 0
    days = {"2021-06-01": west, "2021-06-03": east, "2021-06-05": 0 * west, "2022-06-01": west, "2022-06-03": east}
    source = [write_raster(tmp_path / f"{day}.tif", pixels, nodata=0) for day, pixels in days.items()]
    if kind == "overviews":
        for path in source:
            with rasterio.open(path, "r+") as file:
                file.build_overviews([2])
    if kind == "cube":
        source = xarray.concat(map(rioxarray.open_rasterio, source), "time").assign_coords(time=list(days))
    areas = {chip.id.partition("/")[0]: chip.area_m2 for chip in chips_of(source, tile=64, pairs=True)}
    assert (areas["2021-06-01_2022-06-01"], areas["2021-06-03_2022-06-03"]) == (16 * 40 * 100, 16 * 32 * 100)


def test_the_same_places_at_every_date_give_totals_and_no_certificate(files):
    results = run(files, tile=2)
    places = np.random.default_rng(0).permutation([id[11:] for id in results.table["id"].to_pylist()[:384]])[:20]
    labels = {f"{date}/{place}": {"colour": ANSWERS[date], "draw": "random"} for date in DATES for place in places}
    assert eojev.estimate(results, labels)["colour"]["labels"] == 60
    with pytest.raises(DecisionError, match="the same places at several dates"):
        eojev.calibrate(results, labels)


def test_no_place_is_on_both_sides_of_a_split(files):
    together = run(files, features=PLOTS)
    assert groups_of(together.table, together.manifest, 5).tolist() == [0, 1] * 3
    pool = Pool([run(file, tile=16) for file in files])
    groups = pool.groups_of(pool.table, 5).reshape(3, 6)
    assert (groups == groups[0]).all()
    assert len(set(groups[0])) == 6


def test_each_date_of_a_cube_may_have_its_own_offset(caplog):
    dark = ground(32, 32) * np.uint16(5)
    times = np.array(["2021-06-01", "2022-06-01"], "datetime64[ns]")
    cube = xarray.DataArray(
        [dark, dark + 1000], {"time": times, "band": ["B04", "B03", "B02"]}, ["time", "band", "y", "x"]
    )
    options = {"sensor": "sentinel2-l2a", "tile": 32}
    earlier, later = chips_of(cube.assign_coords(BOA_ADD_OFFSET=("time", [0, -1000])), **options)
    assert earlier.digest == later.digest
    with pytest.raises(DecisionError, match=r"2021-06-01 has no offset of -1000|all black"):
        chips_of(cube, offset=-1000, **options)
    chips_of(cube, offset=0, **options)
    assert "changed on 2022-01-25" in caplog.text


@pytest.mark.parametrize(
    "options", [{"tile": 8}, {"features": [pixel_box(6 * at, 9, 6 * at + 2, 11) for at in range(8)]}]
)
def test_a_training_validates_on_other_places_than_it_learns_from(files, tmp_path, options):
    reference = write_raster(tmp_path / "truth/cover.tif", np.ones((32, 48), "uint8"))
    task = eojev.Task.load({"questions": {"colour": COLOUR | {"codes": {1: "red"}}}})
    labelled = LabelledChips.of(open_source(SourceSpec.parse(files, **{"tile": 4} | options), task), reference)
    sides = split(labelled, None, 0.25, seed=0)
    learned, unseen = ({id.partition("/")[2] for id in side.rows["id"].to_pylist()} for side in sides)
    assert learned and unseen and learned.isdisjoint(unseen)


def test_footprints_through_time_take_a_cascade(files, encoder):
    plots = [pixel_box(col, 9, col + 2, 11) for col in (5, 20, 40)]
    results = run(files, features=plots, tile=8, agree=0.9, encoder=encoder)
    assert results.to_xarray()["colour"].to_numpy().tolist() == [[0] * 3, [1] * 3, [2] * 3]
    bare = RunFolder(results.path).parts(results.manifest, with_attributes=False).rows
    assert groups_of(bare, results.manifest, 5).tolist() == [0, 1, 2] * 3

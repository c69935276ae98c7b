"""Pictures are judged by their pixels: the right colour on the right ground."""

import numpy as np
import pytest
import shapely

import eojev
from eojev.export.answer_layer import OPACITY
from eojev.export.colours import option_colours
from eojev.export.preview import draw_preview, sample_chips
from eojev.sources.kinds import open_source
from eojev.sources.spec import SourceSpec
from tests.support.commands import command
from tests.support.models import COLOUR, TASK, ChannelModel
from tests.support.pictures import colours_at, pixels_of
from tests.support.scenes import NORTH_UP, write_raster, write_vector

# Two rows of three tiles. The last is empty, and the one before it is only a little bluer than grey.
GROUND = np.array([[220, 40, 40], [40, 220, 40], [40, 40, 220], [40, 200, 90], [120, 120, 130], [0, 0, 0]])
ANSWERS = [0, 1, 2, 1, 2]
CENTRES = np.array([NORTH_UP @ (16 * col + 8, 16 * row + 8) for row, col in np.ndindex(2, 3)])
WHITE = [255, 255, 255]
KEY = option_colours(eojev.Task.load(TASK).questions["colour"])


@pytest.fixture
def scene(tmp_path):
    pixels = np.kron(GROUND.T.reshape(3, 2, 3), np.ones((16, 16))).astype(np.uint8)
    return write_raster(tmp_path / "scene.tif", pixels)


@pytest.fixture
def run(scene, tmp_path):
    def run(source=scene, task=TASK, **options):
        return eojev.run(source, task, model=ChannelModel(), out=tmp_path / "run", **options)

    return run


def tinted(tile, answer):
    return OPACITY * KEY[answer] + (1 - OPACITY) * GROUND[tile]


def near(colours):
    return pytest.approx(np.array(colours, float), abs=2)


def legend_of(axes):
    legend = axes.get_legend()
    pairs = zip(legend.get_texts(), legend.get_patches(), strict=True)
    return {text.get_text(): list(np.rint(255 * np.array(patch.get_facecolor()[:3]))) for text, patch in pairs}


def test_a_map_shows_the_imagery_and_each_answer_where_it_lies(run):
    results = run(tile=16)
    imagery, answers = results.plot().axes
    assert colours_at(imagery, CENTRES) == near([*GROUND[:5], WHITE])
    assert colours_at(answers, CENTRES) == near([*map(tinted, range(5), ANSWERS), WHITE])
    assert legend_of(answers) == {"red (1)": list(KEY[0]), "green (2)": list(KEY[1]), "blue (2)": list(KEY[2])}
    assert [text.get_text() for text in imagery.texts] == ["100 m"]
    assert np.diff(imagery.lines[0].get_xdata()) == pytest.approx(100 / 480)
    assert np.array_equal(pixels_of(results.path / "colour.png"), pixels_of(results.plot()))


def test_an_answer_that_is_not_accepted_stays_clear_and_a_label_wins(run):
    results = run(tile=16)
    results = eojev.apply(results, policy=eojev.calibrate(results, threshold=0.9), labels={"r0_c0": "blue"})
    _, answers = results.plot().axes
    assert colours_at(answers, CENTRES[[0, 1, 4]]) == near([tinted(0, 2), tinted(1, 1), GROUND[4]])
    assert list(legend_of(answers)) == ["red (0)", "green (2)", "blue (2)", "for an analyst (1)"]
    assert "uncertified" in answers.get_title()


def test_a_number_is_drawn_opaque_in_the_colours_of_its_bar(run):
    results = run(task={"questions": {"mass": {"type": "number", "unit": "t", "edges": [0, 1, 2, 3]}}}, tile=16)
    _, answers = results.plot().axes
    bar = answers.child_axes[0]
    values = results.table["value"].to_numpy()[:5].clip(max=0.99 * bar.get_ylim()[1])
    on_the_bar = colours_at(bar, np.column_stack([np.full(5, 0.5), values]))
    assert colours_at(answers, CENTRES[:5]) == pytest.approx(on_the_bar, abs=12)
    assert np.ptp(on_the_bar, axis=0).max() > 100
    assert bar.get_ylabel() == "t"


def test_footprints_are_coloured_and_the_ground_around_them_is_not(run, tmp_path):
    footprints = write_vector(tmp_path / "f.gpkg", shapely.buffer(shapely.points(CENTRES[[0, 2]]), 40))
    _, answers = run(features=footprints, tile=8, margin=0).plot().axes
    assert colours_at(answers, CENTRES[:3]) == near([tinted(0, 0), GROUND[1], tinted(2, 2)])


@pytest.mark.parametrize("crs", ["EPSG:32633", None])
def test_whole_images_are_points_or_bars(run, tmp_path, crs):
    for tile, (x, y) in enumerate(CENTRES[:4]):
        pixels = np.broadcast_to(GROUND[tile, :, None, None], (3, 4, 4)).astype(np.uint8)
        write_raster(
            tmp_path / f"chips/{tile}.tif",
            pixels,
            crs=crs,
            transform=NORTH_UP.translation(x, y) @ NORTH_UP.scale(10, -10),
        )
    results = run(tmp_path / "chips")
    (axes,) = results.plot().axes
    if crs:
        places = shapely.get_coordinates(shapely.centroid(results.to_geopandas().geometry))
        assert colours_at(axes, places) == near(KEY[ANSWERS[:4]])
    else:
        assert colours_at(axes, [(0.9, 0), (1.1, 0), (1.9, 1), (1.1, 2)]) == near([KEY[0], WHITE, KEY[1], WHITE])
        assert [label.get_text() for label in axes.get_yticklabels()] == COLOUR["criteria"]


def test_the_preview_shows_each_chip_under_its_id(scene, tmp_path):
    source = open_source(SourceSpec.parse(scene, tile=16), eojev.Task())
    figure = draw_preview(source, sample_chips(source))
    overview, *panels = figure.axes
    assert colours_at(overview, CENTRES[:5]) == near(GROUND[:5])
    assert [axes.get_title() for axes in panels] == [f"r{row}_c{col}" for row, col in np.ndindex(2, 3)]
    assert np.vstack([colours_at(axes, [(8, 8)]) for axes in panels[:5]]) == near(GROUND[:5])
    assert panels[5].texts[0].get_text() == "nodata: no valid pixels"
    assert "6 chips of 160 m" in command("preview", scene, "--tile", "160m", "-o", tmp_path / "chips.png").stdout
    assert np.array_equal(pixels_of(tmp_path / "chips.png"), pixels_of(draw_preview(source, sample_chips(source))))

"""A run of a million chips with real features: a granule, laid side by side again and again."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

import eojev
from benchmarks.agreement import features_of
from benchmarks.granule import CHIP, CHIPS_ACROSS
from eojev.sources.kinds import open_source
from eojev.store.backdrops import Backdrop
from eojev.store.features import column_name, feature_column
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest
from eojev.store.table import with_values, write_parquet

ACROSS = 1000
CHIPS_PER_PART = 1_250  # about what the fast pass finishes between two saves
BANDS = ("B04", "B03", "B02", "B08")


def write_million(granule: eojev.Results, folder: RunFolder) -> None:
    """Its imagery is a VRT beside the folder, with no overviews. The features take 5 GB."""
    spec = granule.manifest.source.with_inputs(_write_mosaic(granule, folder.path.with_suffix(".vrt")))
    source = open_source(spec, granule.manifest.task)
    manifest = Manifest.of(source, granule.manifest.plan).with_models(granule.manifest.models)
    folder.path.mkdir()
    folder.write_manifest(manifest)

    rows = granule.parts.rows
    originals = np.empty((CHIPS_ACROSS, CHIPS_ACROSS), int)
    originals[rows["row"].to_numpy() // CHIP, rows["col"].to_numpy() // CHIP] = np.arange(len(rows))
    feature, features = granule.parts.features.best_of_images, features_of(granule)
    for chips in np.arange(ACROSS**2).reshape(-1, CHIPS_PER_PART):
        outlines = [source.outline(chip) for chip in chips.tolist()]
        tops, lefts = np.array([each.corner for each in outlines]).T
        copied = originals[tops // CHIP % CHIPS_ACROSS, lefts // CHIP % CHIPS_ACROSS]
        moved = {
            "chip": chips,
            "id": [each.id for each in outlines],
            "row": tops,
            "col": lefts,
            "geometry": shapely.to_wkb([each.geometry for each in outlines]),
        }
        column = feature_column(feature, features[copied], np.ones(len(chips), bool))
        feature_table = pa.table({"chip": chips, column_name(feature, features.shape[1]): column})
        folder.part_files.add(with_values(rows.take(copied), np.arange(len(chips)), moved), feature_table)
    table = folder.parts(manifest).rows
    folder.write_backdrop(0, Backdrop.of(source, 0, table))
    write_parquet(table, folder.results_file, manifest.crs)


def _write_mosaic(granule: eojev.Results, path: Path) -> Path:
    grid, side = granule.manifest.scenes[0].grid.to_geobox(), CHIP * CHIPS_ACROSS
    size, starts = f'xSize="{side}" ySize="{side}"', range(0, CHIP * ACROSS, side)
    bands = ""
    for band, name in enumerate(BANDS, 1):
        copies = "".join(
            f"<SimpleSource><SourceFilename>{granule.manifest.source.locations[0]}</SourceFilename>"
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{left}" yOff="{top}" {size}/></SimpleSource>'
            for top in starts
            for left in starts
        )
        bands += (
            f'<VRTRasterBand dataType="UInt16" band="{band}"><Description>{name}</Description>{copies}</VRTRasterBand>'
        )
    transform = ",".join(map(str, grid.transform.to_gdal()))
    place = f"<SRS>{grid.crs}</SRS><GeoTransform>{transform}</GeoTransform>"
    path.write_text(
        f'<VRTDataset rasterXSize="{CHIP * ACROSS}" rasterYSize="{CHIP * ACROSS}">{place}{bands}</VRTDataset>'
    )
    return path

"""A large run with real features: a square scene, laid side by side again and again."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import rasterio
import shapely

import eojev
from benchmarks.agreement import features_of
from benchmarks.granule import CHIP
from eojev.sources.kinds import open_source
from eojev.store.backdrops import Backdrop
from eojev.store.features import column_name, feature_column
from eojev.store.folder import RunFolder
from eojev.store.manifest import Manifest
from eojev.store.search_index import renew_search_index
from eojev.store.table import with_values, write_parquet

CHIPS_PER_PART = 1_250  # about what the fast pass finishes between two saves


def write_copies(original: eojev.Results, folder: RunFolder, across: int = 1000) -> None:
    """Its imagery is a VRT beside the folder, with no overviews. The features of a million chips take 5 GB."""
    spec = original.manifest.source.with_inputs(_write_mosaic(original, folder.path.with_suffix(".vrt"), across))
    source = open_source(spec, original.manifest.task)
    manifest = Manifest.of(source, original.manifest.plan).with_models(original.manifest.models)
    folder.path.mkdir()
    folder.write_manifest(manifest)

    rows = original.parts.rows
    own_across = math.isqrt(len(rows))
    originals = np.empty((own_across, own_across), int)
    originals[rows["row"].to_numpy() // CHIP, rows["col"].to_numpy() // CHIP] = np.arange(len(rows))
    feature, features = original.parts.features.best_of_images, features_of(original)
    for chips in np.arange(across**2).reshape(-1, CHIPS_PER_PART):
        outlines = [source.outline(chip) for chip in chips.tolist()]
        tops, lefts = np.array([each.corner for each in outlines]).T
        copied = originals[tops // CHIP % own_across, lefts // CHIP % own_across]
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


def build_index(path: Path) -> None:
    results = eojev.open_run(path)
    renew_search_index(RunFolder(path).search_file, results.parts.features, results.table)


def _write_mosaic(original: eojev.Results, path: Path, across: int) -> Path:
    grid, side = original.manifest.scenes[0].grid.to_geobox(), original.manifest.scenes[0].grid.width
    size, starts = f'xSize="{side}" ySize="{side}"', range(0, CHIP * across, side)
    with rasterio.open(original.manifest.source.locations[0]) as file:
        names = file.descriptions
    bands = ""
    for band, name in enumerate(names, 1):
        copies = "".join(
            f"<SimpleSource><SourceFilename>{original.manifest.source.locations[0]}</SourceFilename>"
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
        f'<VRTDataset rasterXSize="{CHIP * across}" rasterYSize="{CHIP * across}">{place}{bands}</VRTDataset>'
    )
    return path

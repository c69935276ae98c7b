"""Whether a Sentinel-2 product carries the +1000 that ESA has added since processing baseline 04.00.

Some providers take it out again, so the date cannot tell. Getting it wrong brightens or blackens every chip.
"""

from collections.abc import Sequence

import numpy as np
from odc.geo.geobox import GeoBox

from eojev.core.errors import RenderingError
from eojev.imagery.product import Band, Product

OFFSET = -1000.0
# With the offset, the darkest band's 1st percentile is near 1000 or above. Without it, it is usually under 100.
DARKEST_WITH_OFFSET = 850
CLEARLY_WITHOUT_OFFSET = 500
CIRRUS_WITH_OFFSET = 950
REMEDY = "Give --offset -1000 if the values include it, or --offset 0 if not (in a task: render: {offset: ...})"


def decide_offset(
    products: Sequence[Product], names: Sequence[str | None], shown: Sequence[int], area: GeoBox | None
) -> tuple[float, str]:
    """The offset of `products`, which are alike and count as one source, and the reason for it."""
    first = products[0]

    def first_percentile(position: int) -> float:
        return _first_percentile([product.bands[position] for product in products], names[position], area)

    if first.offset:
        offset, witness = first.offset
        if offset:
            darkest = min(map(first_percentile, shown))
            is_contradicted = offset < -CLEARLY_WITHOUT_OFFSET and darkest < CLEARLY_WITHOUT_OFFSET
        else:
            # Only the cirrus band is dark over any ground, so only it can contradict "no offset".
            darkest = first_percentile(names.index("B10")) if "B10" in names else np.inf
            is_contradicted = CIRRUS_WITH_OFFSET < darkest < np.inf
        if is_contradicted:
            raise RenderingError(
                f"{first.name}: {witness} gives an offset of {offset:g}, "
                f"but the darkest values are near {darkest:.0f}. {REMEDY}"
            )
        return offset, f"offset from {witness}"

    hidden = [at for at, name in enumerate(names) if at not in shown and (name is None or name.startswith("B"))]
    darkest = np.inf
    for position in (*shown, *hidden):
        darkest = min(darkest, first_percentile(position))
        if darkest < DARKEST_WITH_OFFSET:
            return 0.0, f"no offset, since values go down to {darkest:.0f}"
    if darkest == np.inf:
        return 0.0, "no offset, since no valid pixel was found"
    if len(shown) + len(hidden) <= 3:
        raise RenderingError(
            f"{first.name}: no metadata says whether the values include Sentinel-2's offset of 1000, and in these "
            f"bands alone (darkest near {darkest:.0f}) bright ground would look the same. {REMEDY}"
        )
    return OFFSET, f"offset inferred, since no band goes below {darkest:.0f} (--offset 0 overrides)"


def _first_percentile(bands: Sequence[Band], name: str | None, area: GeoBox | None) -> float:
    values = np.concatenate([band.sample(area) for band in bands])
    # An unnamed band of small numbers is a cloud probability or a class, not light.
    if not values.size or (name is None and values.max() <= 255):
        return np.inf
    return float(np.percentile(values, 1))

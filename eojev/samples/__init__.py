"""Real imagery that ships with the package. NOTICE credits it."""

from pathlib import Path


def sample(name: str = "yellowstone_road.jpg") -> Path:
    """The path of a bundled image.

    Args:
        name: `yellowstone_road.jpg`, an aerial photo, or `sentinel2_l2a.tif`, a small satellite scene.
    """
    return Path(__file__).with_name(name)

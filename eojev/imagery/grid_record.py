"""A grid as JSON."""

from affine import Affine
from odc.geo.geobox import GeoBox
from pydantic import BaseModel, ConfigDict


class GridRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    crs: str | None
    transform: tuple[float, float, float, float, float, float]
    width: int
    height: int

    @classmethod
    def of(cls, grid: GeoBox) -> "GridRecord":
        crs = str(grid.crs) if grid.crs else None
        return cls(crs=crs, transform=grid.transform[:6], width=grid.width, height=grid.height)

    def to_geobox(self) -> GeoBox:
        return GeoBox((self.height, self.width), Affine(*self.transform), self.crs)

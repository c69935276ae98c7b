"""Pictures as the patches that the vision tower reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from d3_runtime.checkpoints.checkpoint import Checkpoint
from d3_runtime.families.hybrid.config import PixelConfig, VisionConfig
from d3_runtime.kernels.transfer import upload
from d3_runtime.local.placement import Placement
from d3_runtime.protocol.errors import ImageError
from d3_runtime.protocol.images import Picture

# Fixed by the format. They override the processor's own config.
MIN_PIXELS = 65_536
MAX_PIXELS = 1_638_400
MAX_ASPECT_RATIO = 200


@dataclass(frozen=True)
class Patcher:
    config: VisionConfig
    pixels: PixelConfig

    @classmethod
    def of(cls, checkpoint: Checkpoint, config: VisionConfig) -> "Patcher":
        file_name = "processor_config.json"
        settings = checkpoint.read_json(file_name, optional=True).get("image_processor")
        if not settings:
            file_name = "preprocessor_config.json"
            settings = checkpoint.read_json(file_name, optional=True)
        given = {key: value for key, value in settings.items() if value is not None}
        return cls(config, checkpoint.check_settings(given, file_name, PixelConfig))

    @property
    def token_side(self) -> int:
        return self.config.patch_size * self.config.spatial_merge_size

    def token_grid(self, picture: Picture) -> tuple[int, int]:
        """Rows and columns of tokens: the picture's own size, scaled only to come within the pixel limits."""
        height, width = picture.pixels.shape[:2]
        if max(height, width) > MAX_ASPECT_RATIO * min(height, width):
            raise ImageError(f"an image of {width} x {height} pixels is past the aspect ratio of {MAX_ASPECT_RATIO}")
        side = self.token_side
        rows, columns = round(height / side), round(width / side)
        if rows * columns * side**2 > MAX_PIXELS:
            shrink = math.sqrt(height * width / MAX_PIXELS)
            return max(1, math.floor(height / shrink / side)), max(1, math.floor(width / shrink / side))
        if rows * columns * side**2 < MIN_PIXELS:
            grow = math.sqrt(MIN_PIXELS / (height * width))
            return math.ceil(height * grow / side), math.ceil(width * grow / side)
        return rows, columns

    def patches(
        self, pictures: Sequence[Picture], token_grids: Sequence[tuple[int, int]], placement: Placement
    ) -> Tensor:
        """[patches, 3 x frames x patch x patch]. A still image fills every frame of the temporal kernel."""
        # Resized and uploaded as uint8: the model was trained on rounded pixels, and they are a quarter of the bytes.
        pixels = upload(torch.cat(list(map(self._cut, pictures, token_grids))), placement.device)
        in_grey_levels = torch.tensor([self.pixels.image_mean, self.pixels.image_std]) / self.pixels.rescale_factor
        mean, deviation = upload(in_grey_levels, placement.device)[..., None]
        scaled = ((pixels - mean) / deviation).to(placement.dtype)
        return scaled[:, :, None].expand(-1, -1, self.config.temporal_patch_size, -1).flatten(1)

    def _cut(self, picture: Picture, token_grid: tuple[int, int]) -> Tensor:
        """[patches, 3, patch x patch] uint8, with the patches of each token next to each other."""
        rows, columns = token_grid
        size = (rows * self.token_side, columns * self.token_side)
        image = torch.from_numpy(picture.pixels)[None].permute(0, 3, 1, 2)
        if image.shape[2:] != size:  # As the stock processor does through torchvision, whose import takes a second.
            image = F.interpolate(image, size, mode="bicubic", antialias=True)
        merge, patch = self.config.spatial_merge_size, self.config.patch_size
        blocks = image.reshape(3, rows, merge, patch, columns, merge, patch)
        return blocks.permute(1, 4, 2, 5, 0, 3, 6).reshape(-1, 3, patch * patch)

"""From the host to the device, without a wait."""

import torch
from torch import Tensor


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """From pinned memory, so that the host goes on to its next work and does not wait for the GPU's."""
    if device.type == "cpu":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)

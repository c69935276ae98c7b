"""How much memory a device has for this process."""

from pathlib import Path

import psutil
import torch

CONTROL_GROUPS = Path("/sys/fs/cgroup")
OWN_GROUPS = Path("/proc/self/cgroup")


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        kept_by_torch = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + kept_by_torch
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - own for limit in _group_limits())])


def spare_bytes(device: torch.device) -> int:
    """What a copy of the weights may take only for speed: half of this process's share of what is free.

    Workers that split a machine's cores between them split its memory too, since they all load at once.
    """
    cores = psutil.cpu_count(logical=False) or 1
    share = 1 if device.type == "cuda" else min(1, torch.get_num_threads() / cores)
    return int(free_bytes(device) * share / 2)


def _group_limits() -> list[int]:
    """Those of a container or a batch job, which the machine's own figures do not show."""
    files = []
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        group = Path(line.rpartition(":")[2].lstrip("/"))
        for folder in (group, *group.parents):
            files.append(CONTROL_GROUPS / folder / "memory.max")
            files.append(CONTROL_GROUPS / "memory" / folder / "memory.limit_in_bytes")  # version 1
    texts = [path.read_text().strip() for path in files if path.exists()]
    return [int(text) for text in texts if text.isdecimal()]

"""The software and hardware that a run or a benchmark was made on."""

import os
import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from recap.core.processes import process_count

_PACKAGES = ("recap-cxr", "torch", "transformers", "torch-geometric", "accelerate", "numpy", "pillow", "pycocoevalcap")


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "not installed"
    return found


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def hardware() -> dict[str, object]:
    import torch

    from recap.core.training.devices import default_device, uses_bfloat16

    device = default_device()
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "processes": process_count(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "bfloat16": uses_bfloat16("fast", device),
    }

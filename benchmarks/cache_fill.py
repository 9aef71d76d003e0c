"""How long one process and two take to fill the feature cache, at one thread each, and whether their files agree.

python -m benchmarks.cache_fill

The encoder has DINOv2-small's shape, with random weights. Starting the processes is not timed. Three rounds take
turns, since a shared machine's speed drifts.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from recap.core.memory import keep_freed_memory
from recap.core.processes import is_main_process, wait_for_everyone
from recap.core.settings.loading import load_settings
from recap.core.training.devices import default_device
from stage1.backbones import Normalisation
from stage1.encoder import VisionEncoder
from stage1.image_sources import CachedImages

_IMAGES = 384
_ROUNDS = 3


def _fill(images: Path, cache: Path) -> None:
    from transformers import Dinov2Config, Dinov2Model

    keep_freed_memory()
    settings = load_settings("cpu", ["encoder.image_size=224"])
    torch.manual_seed(0)
    backbone = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, patch_size=14, image_size=224))
    encoder = VisionEncoder(backbone, settings.encoder, Normalisation()).to(default_device())
    wait_for_everyone()
    started = time.perf_counter()
    CachedImages(encoder, map(str, sorted(images.glob("*.png"))), folder=cache, precision=settings.precision)
    if is_main_process():
        print(time.perf_counter() - started)


def _launch(processes: int, images: str) -> tuple[float, tuple[bytes, ...]]:
    """The seconds that filling an empty cache took, and its files."""
    with tempfile.TemporaryDirectory() as cache:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(processes)]
        loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
        command = [*launcher, *loopback, "-m", "benchmarks.cache_fill", images, cache]
        seconds = float(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))
        (features,) = (keys.parent for keys in Path(cache).glob("features-*/keys.txt"))
        return seconds, tuple((features / name).read_bytes() for name in ("keys.txt", "rows.bin"))


def main() -> None:
    rng, ratios, files = np.random.default_rng(0), [], set()
    with tempfile.TemporaryDirectory() as images:
        for number in range(_IMAGES):
            Image.fromarray(rng.integers(0, 256, (512, 512), dtype=np.uint8)).save(Path(images, f"{number}.png"))
        for _ in range(_ROUNDS):
            (one, alone), (two, shared) = _launch(1, images), _launch(2, images)
            print(f"{_IMAGES} images: one process {one:.1f} s, two {two:.1f} s", flush=True)
            ratios.append(two / one)
            files |= {alone, shared}
    print(f"Median ratio: {statistics.median(ratios):.2f}. The same bytes: {len(files) == 1}")


if __name__ == "__main__":
    if sys.argv[1:]:  # As one of torchrun's processes.
        _fill(*map(Path, sys.argv[1:]))
    else:
        main()

"""How fast one worker prepares the paper's batches, with no model behind it, and its memory as the corpus grows.

python -m benchmarks.loader FOLDER

FOLDER keeps the invented images and their caches, 5 GB, for the next time.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from benchmarks.workload import invented_observations, make_workload
from recap.core.memory import keep_freed_memory
from recap.core.settings.loading import load_settings
from recap.core.studies.corpus import Corpus, Provenance
from recap.core.studies.observations import FINDINGS, NEGATIVE, POSITIVE, PROGRESSIONS
from recap.core.studies.study import Study, StudyImage
from recap.core.training.devices import CPU
from recap.core.training.loading import load_batches
from recap.core.training.schedule import epoch_batches
from recap.core.training.task import Task
from stage1.heads import ObservationHeads
from stage1.image_sources import LiveImages
from stage1.training import Stage1Task
from stage2.training import Stage2Task

_CORPUS_SIZES = (3_000, 30_000)
_SAMPLES = 10_240
_NO_VIT = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 12}


def _corpus(folder: Path, size: int, reports: list[str]) -> Corpus:
    """Every second study is a follow-up. The files are tiny, but their rows in the cache have the paper's size."""
    rng, studies = np.random.default_rng(0), list[Study]()
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(size):
        pixels, path = rng.integers(0, 256, (8, 8), dtype=np.uint8), folder / f"{number}.png"
        if not path.exists():
            Image.fromarray(pixels).save(path)
        stated = {each.finding: POSITIVE if each.positive else NEGATIVE for each in invented_observations(rng)}
        study = Study(
            id=str(number),
            patient_id=str(number // 2),
            split="train",
            images=(StudyImage(str(path.resolve())),),
            report=" ".join(rng.permutation(reports[number % len(reports)].split())),
            prior_id=str(number - 1) if number % 2 else None,
            labels=tuple(map(stated.get, FINDINGS)),
            progressions=PROGRESSIONS[: number % 2 * (1 + number // 2 % 2)],
        )
        studies.append(study)
    return Corpus(studies=studies, provenance=Provenance(format="invented", labels="invented"))


def _measure(folder: Path, stage: str, size: int) -> str:
    keep_freed_memory()
    settings = load_settings("paper-mimic-cxr", [f"{stage}.loader_workers=1"])
    workload, training = make_workload(settings, _NO_VIT), getattr(settings, stage)
    corpus, encoder = _corpus(folder / "images", size, workload.reports), workload.generator.encoder
    images = LiveImages(encoder, settings.stage1.augmentation if stage == "stage1" else "none")
    images.cache_pixels(folder / "cache", [study.image for study in corpus.studies])
    task: Task[Any] = (
        Stage1Task(ObservationHeads(encoder), images, corpus, settings, corpus.studies, [])
        if stage == "stage1"
        else Stage2Task(workload.generator, images, corpus, [])
    )
    epochs = (
        epoch_batches(task.lengths(), batch_size=training.batch_size, buckets=1, seed=0, epoch=n) for n in count()
    )
    batches = (batch for batch in chain.from_iterable(epochs) if len(batch) == training.batch_size)
    started, loaded = time.perf_counter(), load_batches(task, enumerate(batches), training, CPU)
    for _ in range(_SAMPLES // training.micro_batch_size):
        next(loaded)
    rate, trainer = _SAMPLES / (time.perf_counter() - started), psutil.Process()
    own, worker = trainer.memory_info().rss / 2**20, trainer.children()[0].memory_full_info().uss / 2**20
    return (
        f"{stage}, {size:,} studies: {rate:,.0f} samples a second; {own:,.0f} MiB, and {worker:,.0f} more in the worker"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for stage in ("stage1", "stage2"):
        for size in _CORPUS_SIZES:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(_measure, folder, stage, size).result(), flush=True)


if __name__ == "__main__":
    main()

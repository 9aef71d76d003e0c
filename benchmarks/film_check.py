"""Counts the pictures of each kind that a model's film check refuses, and the causes that it gives.

    python benchmarks/film_check.py MODEL_OR_RUN DATA [--photographs FOLDER]

DATA holds `iu_xray/`, of which the test split is read, and `covid/`. FOLDER holds PNG or JPEG photographs, such as
scikit-image's `skimage/data`.
"""

import argparse
import csv
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from recap.core.images.loading import load_image
from stage1.film_check import FilmCheck

Kinds = dict[str, Iterable[Image.Image]]

COVID_FRONTAL_VIEWS = ("PA", "AP", "AP Supine")
NOISE_PICTURES = 100


def films(name: str, frontals: Sequence[Path], laterals: Sequence[Path]) -> Kinds:
    def turned(degrees: int) -> Iterable[Image.Image]:
        return (load_image(path).rotate(degrees, expand=True) for path in frontals)

    return {
        f"{name} frontal (should pass)": map(load_image, frontals),
        f"{name} lateral": map(load_image, laterals),
        **{f"{name} turned {degrees}": turned(degrees) for degrees in (90, 180, 270)},
        f"{name} inverted": (ImageOps.invert(load_image(path)) for path in frontals),
    }


def iu_films(folder: Path, split: str) -> tuple[list[Path], list[Path]]:
    studies = json.loads((folder / "annotation.json").read_text(encoding="utf-8"))[split]
    frontals, laterals = ([folder / "images" / study["image_path"][view] for study in studies] for view in (0, 1))
    return [path for path in frontals if path.exists()], [path for path in laterals if path.exists()]


def covid_films(folder: Path) -> tuple[list[Path], list[Path]]:
    with (folder / "metadata.csv").open(newline="", encoding="utf-8") as file:
        views = {folder / "images" / row["filename"]: row["view"] for row in csv.DictReader(file)}
    frontals = [path for path, view in views.items() if view in COVID_FRONTAL_VIEWS]
    return frontals, [path for path, view in views.items() if view == "L"]


def noise(seed: int) -> Kinds:
    rng = np.random.default_rng(seed)

    def pictures(draw: Callable[[], np.ndarray]) -> Iterable[Image.Image]:
        for _ in range(NOISE_PICTURES):
            yield Image.fromarray(draw().clip(0, 255).astype(np.uint8)).resize((256, 256), Image.Resampling.BICUBIC)

    return {
        "uniform noise in colour": pictures(lambda: rng.uniform(0, 256, (256, 256, 3))),
        "Gaussian noise": pictures(lambda: rng.normal(128, rng.uniform(5, 80), (256, 256))),
        "salt and pepper": pictures(lambda: 255 * (rng.random((256, 256)) < rng.random())),
        "smooth noise": pictures(lambda: rng.uniform(0, 256, rng.integers(3, 24, 2))),
        "one grey": pictures(lambda: rng.uniform(0, 256, (1, 1))),
    }


def photographs(paths: Sequence[Path]) -> Kinds:
    return {
        "photographs as they are": map(load_image, paths),
        "photographs in grey": (load_image(path).convert("L") for path in paths),
    }


def print_refusals(fault: Callable[[Image.Image], str | None], kinds: Mapping[str, Iterable[Image.Image]]) -> None:
    for kind, pictures in kinds.items():
        causes = Counter(map(fault, pictures))
        count = causes.total()
        del causes[None]
        listed = "; ".join(f"{times} {cause}" for cause, times in causes.most_common())
        print(f"{kind:30} {causes.total():4} of {count:4} refused  {listed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, metavar="MODEL_OR_RUN")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--photographs", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    model = arguments.model / "model" if (arguments.model / "model").is_dir() else arguments.model
    kinds = films("IU", *iu_films(arguments.data / "iu_xray", "test"))
    kinds |= films("COVID", *covid_films(arguments.data / "covid")) | noise(seed=0)
    if folder := arguments.photographs:
        kinds |= photographs(sorted(path for path in folder.iterdir() if path.suffix in (".png", ".jpg", ".jpeg")))
    print_refusals(FilmCheck.load(model / "stage1").fault, kinds)


if __name__ == "__main__":
    main()

"""Writes the review's folder. The templates escape every value."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from recap.core.console import progress, warn
from recap.core.errors import RecapError
from recap.core.files import write_versioned
from recap.core.images.loading import load_image
from recap.core.outputs import Output
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import NO_FINDING
from recap.experiments.review import wording
from recap.experiments.review.errors import (
    SAMPLE,
    ErrorType,
    FindingReview,
    Group,
    choose,
    compare_findings,
    errors_by_study,
    review_finding,
)
from recap.experiments.review.sources import Drafts
from recap.inference.exports.page.rendering import policy_hash, read_asset
from recap.inference.exports.wording import plain

FORMAT_VERSION = 1
MANIFEST, INDEX = "review.json", "index.html"

_COMMONEST = 5
_IMAGES = "images"
_IMAGE_SIDE = 1024


def write_review(drafts: Drafts, out: Output, *, most: int, seed: int) -> list[FindingReview]:
    """`most` is the number of cases shown of each kind and finding."""
    with out.folder() as folder:
        corpus = drafts.corpus
        comparisons = compare_findings(drafts.cases, drafts.labeller, drafts.uncertain)
        reviews = [review_finding(name, comparisons[name], most=most, seed=seed) for name in corpus.provenance.findings]
        sample = choose(SAMPLE, comparisons[NO_FINDING], most=most, seed=seed)
        groups = [sample, *(group for review in reviews for group in review.groups.values())]
        split = corpus.by_id[drafts.cases[0].id].split
        shared = {
            "drafts": drafts,
            "split": split,
            "split_size": len(corpus.split(split)),
            "reviews": reviews,
            "errors_by_study": errors_by_study(reviews),
            "pictures": _write_images(_image_paths(groups, corpus), folder),
            "most": most,
            "seed": seed,
        }
        environment = _environment(shared)

        def write(name: str, template: str, **values: object) -> None:
            (folder / name).write_text(environment.get_template(template).render(values), encoding="utf-8")

        write(INDEX, "index.html", commonest=commonest_errors(reviews), sample=sample)
        for review in reviews:
            write(review.page, "finding.html", review=review)
        errors = {
            review.finding: {
                kind: [comparison.case.id for comparison in review.groups[kind].members] for kind in ErrorType
            }
            for review in reviews
        }
        manifest = {"studies": len(drafts.cases), "cases": most, "seed": seed, "errors": errors}
        write_versioned(folder / MANIFEST, manifest, version=FORMAT_VERSION)
    return reviews


def commonest_errors(reviews: Sequence[FindingReview]) -> list[tuple[FindingReview, Group]]:
    """Without those of No Finding, which are the others' counted again."""
    pairs = [(review, review.groups[kind]) for review in reviews if review.finding != NO_FINDING for kind in ErrorType]
    return sorted((pair for pair in pairs if pair[1].members), key=lambda pair: -len(pair[1].members))[:_COMMONEST]


def _image_paths(groups: Iterable[Group], corpus: Corpus) -> list[str]:
    paths = []
    for study in (corpus.by_id[comparison.case.id] for group in groups for comparison in group.shown):
        prior = corpus.prior_of(study)
        paths += [study.image, study.lateral, None if prior is None else prior.image]
    return list(dict.fromkeys(filter(None, paths)))


def _write_images(paths: Sequence[str], folder: Path) -> dict[str, str]:
    """The address of each that could be read. Files are numbered, since an image's name may hold a patient's."""
    (folder / _IMAGES).mkdir()
    addresses, faults = {}, []
    with progress("Writing images", len(paths)) as advance:
        for number, path in enumerate(paths, 1):
            advance()
            try:
                image = load_image(path)
            except RecapError as error:
                faults.append(error)
                continue
            image.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE), Image.Resampling.LANCZOS)
            image.info.clear()  # Pillow would copy a JPEG's comment.
            addresses[path] = f"{_IMAGES}/{number}.jpg"
            image.save(folder / addresses[path], quality=90)
    if faults:
        warn(f"{len(faults):,} of {len(paths):,} images cannot be shown, and the pages say so. The first: {faults[0]}")
    return addresses


def _environment(shared: dict[str, object]) -> Environment:
    own = files("recap.experiments.review").joinpath("review.css").read_text(encoding="utf-8")
    environment = Environment(
        loader=PackageLoader("recap.experiments.review", ""),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        trim_blocks=True,
    )
    environment.filters.update(plain=plain, number="{:,}".format, policy_hash=policy_hash)
    environment.globals.update(
        shared,
        style="\n".join((read_asset("page.css"), read_asset("viewer.css"), own)),
        script=read_asset("viewer.js"),
        wording=wording,
        kinds=list(ErrorType),
        NO_FINDING=NO_FINDING,
    )
    return environment

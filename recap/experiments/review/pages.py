"""Writes the review's folder. The templates escape every value."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from recap.core.files import write_versioned
from recap.core.outputs import Output
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import NO_FINDING
from recap.experiments.review import wording
from recap.experiments.review.pictures import write_pictures
from recap.experiments.review.readings import Kind, read_cases
from recap.experiments.review.selection import SAMPLE, FindingReview, Group, choose, review_finding
from recap.experiments.review.sources import Drafts
from recap.inference.exports.wording import plain

FORMAT_VERSION = 1
MANIFEST, INDEX = "review.json", "index.html"

_COMMONEST = 5


def write_review(drafts: Drafts, out: Output, *, most: int, seed: int) -> list[FindingReview]:
    """`most` is the number of cases shown of each kind and finding."""
    with out.folder() as folder:
        corpus = drafts.corpus
        readings = read_cases(drafts.cases, drafts.labeller, drafts.uncertain)
        reviews = [review_finding(name, readings[name], most=most, seed=seed) for name in corpus.provenance.findings]
        sample = choose(SAMPLE, readings[NO_FINDING], most=most, seed=seed)
        groups = [sample, *(group for review in reviews for group in review.groups.values())]
        split = corpus.by_id[drafts.cases[0].id].split
        shared = {
            "drafts": drafts,
            "split": split,
            "split_size": len(corpus.split(split)),
            "reviews": reviews,
            "pictures": write_pictures(_image_paths(groups, corpus), folder),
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
            review.finding: {kind: [reading.case.id for reading in review.groups[kind].members] for kind in Kind}
            for review in reviews
        }
        manifest = {"studies": len(drafts.cases), "cases": most, "seed": seed, "errors": errors}
        write_versioned(folder / MANIFEST, manifest, version=FORMAT_VERSION)
    return reviews


def commonest_errors(reviews: Sequence[FindingReview]) -> list[tuple[FindingReview, Group]]:
    """Without those of No Finding, which are the others' counted again."""
    pairs = [(review, review.groups[kind]) for review in reviews if review.finding != NO_FINDING for kind in Kind]
    return sorted((pair for pair in pairs if pair[1].members), key=lambda pair: -len(pair[1].members))[:_COMMONEST]


def _image_paths(groups: Iterable[Group], corpus: Corpus) -> list[str]:
    paths = []
    for study in (corpus.by_id[reading.case.id] for group in groups for reading in group.shown):
        prior = corpus.prior_of(study)
        paths += [study.image, study.lateral, None if prior is None else prior.image]
    return list(dict.fromkeys(filter(None, paths)))


def _environment(shared: dict[str, object]) -> Environment:
    sheets = (files("recap.inference.exports.page") / "page.css", files("recap.experiments.review") / "review.css")
    style = "\n".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    environment = Environment(
        loader=PackageLoader("recap.experiments.review", ""),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        trim_blocks=True,
    )
    environment.filters.update(plain=plain, number="{:,}".format)
    environment.globals.update(
        shared,
        style=style,
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        wording=wording,
        kinds=list(Kind),
        NO_FINDING=NO_FINDING,
    )
    return environment

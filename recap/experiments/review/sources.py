"""The drafts to review, with the corpus, labeller and policy by which they are scored."""

from dataclasses import dataclass
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import damage_reported, read_versioned
from recap.core.studies.corpus import Corpus
from recap.core.studies.store import MANIFEST, load_corpus
from recap.experiments.runs.folder import FORMAT_VERSION, RunFolder
from recap.metrics.pairs import DraftPair, pair_with_references
from recap.metrics.predictions import read_predictions
from recap.metrics.protocols import Uncertain, find_protocol
from recap.reports.labellers import Labeller, load_labeller


@dataclass(frozen=True)
class Drafts:
    """One system's drafts, paired with their references."""

    name: str  # Without the path, which would tell of the machine.
    cases: list[DraftPair]
    corpus: Corpus
    labeller: Labeller
    uncertain: Uncertain


def load_drafts(source: Path, corpus_path: Path | None) -> Drafts:
    """`source` is a run of any kind of model, or a predictions file."""
    if source.is_file():
        if corpus_path is None:
            raise RecapError(f"{source} is a file, which names no images. Give --corpus, or name a run.")
        return _load(source.name, source, load_corpus(corpus_path), labeller="rules", protocol="full")

    run = RunFolder(source)
    if not run.manifest.is_file():
        raise RecapError(f"{source} is not a run: it has no run.json. Name the --out folder of `recap run`.")
    if not run.predictions.is_file():
        raise RecapError(f"{source} has no drafts of the test split yet. Finish it with `recap run`.")
    manifest = read_versioned(run.manifest, version=FORMAT_VERSION)
    with damage_reported(run.manifest):
        recorded, content_hash = (source / manifest["corpus"]["path"]).resolve(), manifest["corpus"]["hash"]
        labeller, protocol = str(manifest["settings"]["labeller"]), str(manifest["settings"]["protocol"])
    if corpus_path is None and not (recorded / MANIFEST).is_file():
        raise RecapError(f"The corpus of {source} is no longer in {recorded}. Name its folder with --corpus.")
    corpus = load_corpus(corpus_path or recorded)
    if corpus.content_hash != content_hash:
        raise RecapError(
            f"{corpus_path or recorded} is not the corpus that {source} was drafted from: its content differs. "
            f"Name that one with --corpus, or review {run.predictions} itself against this one."
        )
    return _load(source.resolve().name, run.predictions, corpus, labeller=labeller, protocol=protocol)


def _load(name: str, predictions: Path, corpus: Corpus, *, labeller: str, protocol: str) -> Drafts:
    cases = pair_with_references(read_predictions(predictions), corpus, partial=True, source=str(predictions))
    return Drafts(name, cases, corpus, load_labeller(labeller), find_protocol(protocol, corpus).uncertain)

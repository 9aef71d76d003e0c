"""Matches each draft with its reference, and refuses a set of drafts that would give a misleading score."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from recap.core.errors import RecapError, some_of
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import Labels
from recap.core.studies.study import MAX_REPORT_CHARACTERS, Study
from recap.metrics.predictions import Prediction
from recap.metrics.protocols import is_same_report


@dataclass(frozen=True, slots=True)
class DraftPair:
    """A draft, with all that it is scored against."""

    id: str
    patient_id: str
    draft: str
    reference: str
    follow_up: bool | None
    labels: Labels | None = None  # The corpus's, of the reference.


def pair_with_references(
    predictions: Sequence[Prediction], corpus: Corpus | None, *, partial: bool, source: str
) -> list[DraftPair]:
    """In the order of their ids, so that the order of rows changes nothing. `source` names the file in messages."""
    if not predictions:
        raise RecapError(f"{source}: there is nothing to score.")
    counts = Counter(prediction.id for prediction in predictions)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise RecapError(f"{source}: duplicate id {some_of(repeated)}. Keep one draft for each study.")
    ordered = sorted(predictions, key=lambda prediction: prediction.id)
    pairs = _from_file(ordered, source) if corpus is None else _from_corpus(ordered, corpus, partial, source)
    if long := [pair.id for pair in pairs if max(len(pair.draft), len(pair.reference)) > MAX_REPORT_CHARACTERS]:
        raise RecapError(
            f"{source}: the draft or reference of {some_of(long)} is over the limit of "
            f"{MAX_REPORT_CHARACTERS:,} characters. "
            "Check that a stray quote has not joined several rows."
        )
    return pairs


def seen_in_training(corpus: Corpus | None, ids: Sequence[str]) -> int:
    """How many of these studies are of patients in the corpus's training split."""
    if corpus is None:
        return 0
    trained = {study.patient_id for study in corpus.split("train")}
    return sum(corpus.by_id[study].patient_id in trained for study in ids)


def _from_file(predictions: Sequence[Prediction], source: str) -> list[DraftPair]:
    blank = [prediction.id for prediction in predictions if not (prediction.reference or "").strip()]
    if len(blank) == len(predictions):
        raise RecapError(
            f"{source}: there are no references. Give --corpus or --references, add a column 'reference', "
            "or name that column with --column reference=HEADER."
        )
    if blank:
        raise RecapError(f"{source}: the reference of {some_of(blank)} is empty. Fill it in, or remove the row.")
    unknown = [prediction.id for prediction in predictions if prediction.follow_up is None]
    if 0 < len(unknown) < len(predictions):
        raise RecapError(f"{source}: follow_up is empty for {some_of(unknown)}. Give it for every row or for none.")
    return [DraftPair(row.id, _patient(row), row.hypothesis, row.reference or "", row.follow_up) for row in predictions]


def _patient(row: Prediction) -> str:
    """A study that names none is a patient of its own, even if some patient's id is the same as the study's."""
    return f"patient {row.patient_id.casefold()}" if row.patient_id else f"study {row.id}"


def _from_corpus(predictions: Sequence[Prediction], corpus: Corpus, partial: bool, source: str) -> list[DraftPair]:
    if not corpus.provenance.has_reports:
        raise RecapError(f"{source}: the corpus has labels and no reports. Give a --corpus that has the references.")
    if unknown := [prediction.id for prediction in predictions if prediction.id not in corpus.by_id]:
        reasons = {exclusion.id: exclusion.reason for exclusion in corpus.exclusions}
        named = some_of(f"{name} (excluded: {reasons[name]})" if name in reasons else name for name in unknown)
        raise RecapError(
            f"{source}: unknown id {named}. The corpus's ids look like {some_of(list(corpus.by_id)[:1])}. "
            "Check --corpus, and which column holds the id."
        )
    studies = [corpus.by_id[prediction.id] for prediction in predictions]
    if history := [study.id for study in studies if study.prior_only]:
        raise RecapError(f"{source}: {some_of(history)} can serve only as a prior, and has no score. Remove the row.")
    (split, _), *others = splits = Counter(study.split for study in studies).most_common()
    if others:
        strays = some_of(study.id for study in studies if study.split != split)
        listing = ", ".join(f"{count:,} {name}" for name, count in splits)
        raise RecapError(f"{source}: the studies mix splits ({listing}). Score one split: remove {strays}.")
    drafted = {study.id for study in studies}
    missing = [study.id for study in corpus.split(split) if study.id not in drafted]
    if missing and not partial:
        raise RecapError(
            f"{source}: {len(missing):,} of the {len(missing) + len(drafted):,} {split} studies are missing: "
            f"{some_of(missing)}. Add their rows, with an empty hypothesis where the system wrote nothing. "
            "For a trial, add --partial."
        )
    _refuse_contradictions(list(zip(studies, predictions, strict=True)), source)
    return [
        DraftPair(study.id, study.patient_id, row.hypothesis, study.report, study.prior_id is not None, study.labels)
        for study, row in zip(studies, predictions, strict=True)
    ]


def _refuse_contradictions(pairs: Sequence[tuple[Study, Prediction]], source: str) -> None:
    """What the file says otherwise than the corpus is a sign of shifted ids, or of drafts for another corpus."""
    # The two may spell a patient differently, so long as they group the studies alike.
    named = [(study, _patient(row)) for study, row in pairs if row.patient_id]
    in_file, in_corpus = defaultdict(set), defaultdict(set)
    for study, patient in named:
        in_file[study.patient_id].add(patient)
        in_corpus[patient].add(study.patient_id)
    contradictions = {
        "reference": [
            study for study, row in pairs if row.reference and not is_same_report(row.reference, study.report)
        ],
        "follow_up": [study for study, row in pairs if row.follow_up not in (None, study.prior_id is not None)],
        "patient_id": [
            study for study, patient in named if len(in_file[study.patient_id]) > 1 or len(in_corpus[patient]) > 1
        ],
    }
    for column, studies in contradictions.items():
        if studies:
            raise RecapError(
                f"{source}: the {column} of {some_of(study.id for study in studies)} contradicts the corpus "
                f"({len(studies):,} of {len(pairs):,} rows). Check --corpus and the ids. To score by the corpus, "
                "remove that column; to score by the file, leave --corpus out."
            )

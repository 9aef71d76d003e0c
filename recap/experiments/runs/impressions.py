"""The impression as a second section: its drafts and references, for the studies whose report has one."""

from collections.abc import Sequence
from dataclasses import replace

from recap.core.outputs import Output
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.experiments.runs.folder import save_drafts
from recap.reports.labellers import Labeller


def save_impressions(output: Output, studies: Sequence[Study], texts: Sequence[str]) -> None:
    pairs = [(study, text) for study, text in zip(studies, texts, strict=True) if study.impression]
    save_drafts(output, [replace(study, report=study.impression) for study, _ in pairs], [text for _, text in pairs])


def impression_corpus(corpus: Corpus, labeller: Labeller) -> Corpus:
    """To score the test split by. The corpus's own labels are those of the findings, so `labeller` gives new ones."""
    test = [study for study in corpus.split("test") if study.impression]
    labels = dict(zip((study.id for study in test), labeller.label([study.impression for study in test]), strict=True))
    studies = [
        replace(
            study,
            report=study.impression,
            labels=labels.get(study.id, study.labels),
            prior_only=study.prior_only or not study.impression,
        )
        for study in corpus.studies
    ]
    provenance = replace(corpus.provenance, sections="impression", labels=labeller.name)
    return replace(corpus, studies=studies, provenance=provenance, imageless_training_reports={})

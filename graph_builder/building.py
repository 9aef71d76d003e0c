"""Building the graph from the training reports: for each (observation, relation), the top K entities by PMI."""

import os
from collections.abc import Sequence
from pathlib import Path

from graph_builder.entities import spatial_entities
from graph_builder.graph import ProgressionGraph, Relation
from graph_builder.pmi import Cooccurrence
from recap.core.console import progress, warn
from recap.core.errors import RecapError, some_of
from recap.core.outputs import Output
from recap.core.settings.schema import GraphSettings
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import NO_FINDING, SUPPORT_DEVICES, observations_of
from recap.core.studies.study import Study
from recap.core.text.temporal import TEMPORAL_WORDS
from recap.core.text.vocabulary import Vocabulary
from recap.reports.labellers.rules import label_sentence
from recap.reports.sentences import split_sentences


def count_spatial(studies: Sequence[Study], vocabulary: Vocabulary, entities: frozenset[str]) -> Cooccurrence:
    """By sentence, so that "small" goes to the effusion that it describes and not to the rest of the report."""
    counts = Cooccurrence()
    # A study's images may each be a sample; its report still counts once.
    reports = dict.fromkeys((study.patient_id, study.report) for study in studies)
    with progress("Graph", len(reports)) as advance:
        for _, report in reports:
            for sentence in split_sentences(report):
                heads = [(observation, Relation.SPATIAL) for observation in observations_of(label_sentence(sentence))]
                counts.add(heads, entities.intersection(vocabulary.tokenize(sentence)))
            advance()
    return counts


def count_temporal(
    studies: Sequence[Study], vocabulary: Vocabulary, entities: frozenset[str], *, by_sentence: bool = False
) -> Cooccurrence:
    """Over follow-ups. By report, as in the original, one finding's "worse" also counts for another that improved."""
    counts = Cooccurrence()
    for study in studies:
        if study.prior_id is None:
            continue
        known = study.finding_progressions if by_sentence else {}
        for text in split_sentences(study.report) if by_sentence else [study.report]:
            heads = [
                (observation, Relation.of(progression))
                for observation in observations_of(label_sentence(text) if by_sentence else study.labels)
                if observation.finding not in (NO_FINDING, SUPPORT_DEVICES)
                for progression in study.progressions
                if known.get(observation.finding, progression) == progression
            ]
            if heads or not by_sentence:
                counts.add(heads, entities.intersection(vocabulary.tokenize(text)))
    return counts


def build_graph(corpus: Corpus, vocabulary: Vocabulary, settings: GraphSettings) -> ProgressionGraph:
    """Every word of the result is in `vocabulary`, since Stage 2 must be able to write it."""
    if settings.triples is not None:
        return _given_graph(Path(settings.triples), vocabulary, settings.top_k)
    studies = corpus.split("train")
    if not studies:
        raise RecapError("The corpus has no training studies, and the graph is counted on those alone.")
    source = corpus.provenance.entities
    candidates = vocabulary.words if source == "reports" else filter(vocabulary.__contains__, corpus.spatial_entities)
    spatial = count_spatial(studies, vocabulary, spatial_entities(candidates))
    by_sentence = settings.temporal_unit == "sentence"
    temporal = count_temporal(
        studies, vocabulary, TEMPORAL_WORDS.intersection(vocabulary.words), by_sentence=by_sentence
    )
    words = {
        head: spatial.ranked(head, min_pair_count=settings.min_spatial_count, min_word_count=settings.min_word_count)
        for head in spatial.heads
    } | {head: temporal.ranked(head, min_pair_count=settings.min_temporal_count) for head in temporal.heads}
    words = {head: ranked for head, ranked in words.items() if ranked}
    associations = {
        head: {word: (spatial if head in spatial.heads else temporal).association(head, word) for word in ranked}
        for head, ranked in words.items()
    }
    graph = ProgressionGraph(words, source, associations)
    if not graph.words:
        warn("The graph has no words. For a corpus this small, lower graph.min_spatial_count and graph.min_word_count.")
    return graph.top(settings.top_k)


def graph_output(path: Path, corpus: Path, overwrite: bool) -> Output:
    """The same for `recap graph` and for a run, which both write RUN/graph.json."""
    return Output(path, f"graph of {os.path.relpath(corpus.resolve(), path.resolve().parent)}", overwrite)


def _given_graph(path: Path, vocabulary: Vocabulary, top_k: int) -> ProgressionGraph:
    graph = ProgressionGraph.load(path).top(top_k)
    if unknown := graph.words_outside(vocabulary):
        warn(f"{path}: left out {len(unknown)} words that are not in the vocabulary: {some_of(unknown)}.")
    return graph.within(vocabulary)

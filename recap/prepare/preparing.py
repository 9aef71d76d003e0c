"""From a download to a corpus, in one call."""

from dataclasses import replace
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.corpus import Corpus
from recap.prepare.builder import build_corpus
from recap.prepare.formats import read_source
from recap.prepare.options import ReaderOptions


def prepare_corpus(
    format_name: str,
    source: Path,
    options: ReaderOptions,
    *,
    labels: Path | None = None,
    labeller: str = "rules",
    radgraph: Path | None = None,
) -> Corpus:
    for path in (labels, radgraph):  # These are read last, minutes from now.
        if path is not None and not path.exists():
            raise RecapError(f"{path} does not exist. Check the path.")
    corpus = build_corpus(
        read_source(format_name, source, options),
        labels=labels,
        labeller=labeller,
        seed=options.seed,
        keep_columns=options.keep_columns,
    )
    if radgraph is None:
        return corpus
    from recap.prepare.radgraph import read_spatial_entities

    entities = read_spatial_entities(radgraph, corpus.split("train"))
    return replace(corpus, spatial_entities=entities, provenance=replace(corpus.provenance, entities="radgraph"))

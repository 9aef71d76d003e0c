"""The two files of an archive's corpus that hold paths and names, so that its manifest and the logs need not."""

from dataclasses import asdict, replace
from pathlib import Path

from recap.core.files import write_versioned
from recap.core.studies.corpus import Corpus, Exclusion
from recap.core.studies.store import MANIFEST

FORMAT_VERSION = 1
LEFT_OUT = "left_out.json"
HEADERS = "headers.jsonl"


def header_cache_for(corpus: Path) -> Path:
    """Until there is a corpus the cache waits beside it, since `prepare` refuses any other folder with contents."""
    return corpus / HEADERS if (corpus / MANIFEST).is_file() else _waiting_cache(corpus)


def number_exclusions(corpus: Corpus) -> tuple[Corpus, dict[str, Exclusion]]:
    """An archive's corpus with numbers in place of the ids and paths that were left out, and the key to them."""
    if corpus.provenance.format != "dicom":
        return corpus, {}
    key = {f"#{number}": exclusion for number, exclusion in enumerate(corpus.exclusions, 1)}
    return replace(corpus, exclusions=[Exclusion(number, each.reason, LEFT_OUT) for number, each in key.items()]), key


def keep_beside(corpus: Path, left_out: dict[str, Exclusion]) -> None:
    """Call it once the corpus is written."""
    if left_out:
        cases = {number: asdict(exclusion) for number, exclusion in left_out.items()}
        write_versioned(corpus / LEFT_OUT, {"cases": cases}, version=FORMAT_VERSION)
    else:
        (corpus / LEFT_OUT).unlink(missing_ok=True)
    if _waiting_cache(corpus).is_file():
        _waiting_cache(corpus).replace(corpus / HEADERS)


def _waiting_cache(corpus: Path) -> Path:
    corpus = corpus.resolve()
    return corpus.with_name(f"{corpus.name}.{HEADERS}")

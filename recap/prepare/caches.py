"""Cache eviction: deletes what caches still hold of a patient whom the source no longer has."""

from contextlib import suppress
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.images.cache import prune_caches
from recap.core.studies.corpus import Corpus
from recap.core.studies.store import load_corpus
from recap.reports.labellers.chexbert.cache import cache_files, evict_reports


def evict_studies(folder: Path, successor: Corpus, *, contact_sheet: Path) -> None:
    """Call it before `successor` replaces the corpus in `folder`: only that still knows the studies that went."""
    if not (cache_files() or contact_sheet.is_file()):
        return
    with suppress(RecapError):  # There is no corpus yet, or a damaged one.
        before = load_corpus(folder)
        evict_reports({study.report for study in before.studies} - {study.report for study in successor.studies})
        if before.by_id.keys() - successor.by_id.keys():
            contact_sheet.unlink(missing_ok=True)


def evict_images(folder: Path) -> None:
    if (folder / "cache").is_dir():
        prune_caches(folder / "cache", (image.path for study in load_corpus(folder).studies for image in study.images))

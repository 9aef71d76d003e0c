"""A corpus in a few lines."""

from collections import defaultdict

from recap.core.errors import some_of
from recap.core.studies.corpus import Corpus
from recap.core.studies.store import split_counts


def summarise(corpus: Corpus) -> str:
    """Counts per split, where the annotations came from, and what was left out. Holds no report text."""
    counts, provenance = split_counts(corpus), corpus.provenance
    lines = [f"{'split':<6}{'studies':>10}{'patients':>10}{'follow-ups':>12}"]
    lines += [f"{split:<6}{n['studies']:>10,}{n['patients']:>10,}{n['follow_ups']:>12,}" for split, n in counts.items()]
    if prior_only := sum(n["prior_only"] for n in counts.values()):
        lines.append(f"Studies that serve only as priors: {prior_only:,}")
    lines.append(f"Labels: {provenance.labels}. Priors: {provenance.priors}. Progressions: {provenance.progressions}.")
    if not provenance.has_reports:
        lines.append(f"No reports, only labels of: {', '.join(provenance.findings)}.")
    elif others := sorted({finding for study in corpus.studies for finding in study.finding_labels}):
        lines.append(f"Labels beyond CheXpert's 14: {', '.join(others)}.")
    ids_by_reason = defaultdict(list)
    for exclusion in corpus.exclusions:
        ids_by_reason[exclusion.reason].append(exclusion.id)
    lines.append("Left out (corpus.json names each):" if ids_by_reason else "Nothing was left out.")
    lines += [f"  {reason}: {len(ids):,} ({some_of(ids, 3)})" for reason, ids in ids_by_reason.items()]
    if leaks := provenance.details.get("published_leaks"):
        lines.append("Leaks that stay, since the split is the published one (corpus.json names each):")
        lines += [f"  {reason}: {len(pairs):,} ({some_of(pairs, 3)})" for reason, pairs in leaks.items()]
    lines += [f"Note: {description}: {count:,}" for description, count in provenance.details.get("notes", {}).items()]
    return "\n".join(lines)

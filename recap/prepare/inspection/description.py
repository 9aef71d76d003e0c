"""A corpus as tables of counts. Nothing here holds report text."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import NEGATIVE, OBSERVATIONS, POSITIVE, PROGRESSIONS, UNCERTAIN, observations_of
from recap.core.studies.store import split_counts
from recap.core.studies.study import SPLITS
from recap.prepare.inspection.published import Published, published_for

_CASES_SHOWN = 5
_PRIORS = {"time": "the latest earlier study, by date and time", "order": "the latest earlier study, by order"}


def describe(corpus: Corpus) -> str:
    counts, published = count_rows(corpus), published_for(corpus)
    tables = {
        "Splits": ("samples", "patients", "follow-ups", "priors only"),
        "Observations (as in RECAP's Table 5)": tuple(map(str, OBSERVATIONS)),
        "Progressions (as in RECAP's Table 7)": (*PROGRESSIONS, "follow-ups"),
    }
    splits, observations, progressions = (_table(title, rows, counts, published) for title, rows in tables.items())
    shares = (f"{n[0] / n[1]:.1%}" if n[1] else "-" for n in zip(counts["follow-ups"], counts["samples"], strict=True))
    progressions.append(_line("share of samples", list(shares)))
    if published:
        splits.append(f"Published: {published.source}.")
    if not corpus.provenance.has_reports:
        observations = []
    notes = corpus.provenance.details.get("notes", {})
    counted = ["Counted", *(f"  {description}: {count:,}" for description, count in notes.items())] if notes else []
    blocks = (_origins(corpus), splits, observations, _labels(corpus), progressions, _exclusions(corpus), counted)
    return "\n\n".join("\n".join(block) for block in blocks if block)


def count_rows(corpus: Corpus) -> dict[str, list[int]]:
    """Each row of the tables, as train, val and test."""
    rows: dict[str, list[int]] = defaultdict(lambda: [0] * len(SPLITS))
    names = {"studies": "samples", "follow_ups": "follow-ups", "prior_only": "priors only"}
    for index, (split, sizes) in enumerate(split_counts(corpus).items()):
        for name, size in sizes.items():
            rows[names.get(name, name)][index] = size
        for (labels, progressions), size in Counter((s.labels, s.progressions) for s in corpus.split(split)).items():
            for row in (*observations_of(labels), *progressions):
                rows[str(row)][index] += size
    return rows


def _labels(corpus: Corpus) -> list[str]:
    """A label table's own findings."""
    splits = [Counter(pair for study in corpus.split(name) for pair in study.finding_labels.items()) for name in SPLITS]
    states = {"present": POSITIVE, "uncertain": UNCERTAIN, "absent": NEGATIVE}
    counts = {
        f"{finding}, {state}": row
        for finding in sorted({finding for split in splits for finding, _ in split})
        for state, label in states.items()
        if any(row := [split[finding, label] for split in splits])
    }
    return _table("Labels (all others are unknown)", list(counts), counts, None) if counts else []


def _origins(corpus: Corpus) -> list[str]:
    provenance = corpus.provenance
    facts = {
        "Format": provenance.format + (" (synthetic)" if provenance.synthetic else ""),
        "Source": provenance.source,
        "Target": f"{provenance.sections}, one sample per {provenance.unit}",
        "Labels": provenance.labels,
        "Priors": _PRIORS.get(provenance.priors, provenance.priors),
        "Progressions": provenance.progressions,
        "Entities": provenance.entities,
        "Content hash": corpus.content_hash,
    }
    return [f"{name + ':':<14}{value}" for name, value in facts.items() if value]


def _table(
    title: str, rows: Sequence[str], counts: Mapping[str, Sequence[int]], published: Published | None
) -> list[str]:
    theirs = {row: published.counts[row] for row in rows if published and row in published.counts}
    lines = [_line(title, SPLITS, "published" if theirs else "", indent="")]
    for row in rows:
        beside = " / ".join(f"{count:,}" for count in theirs.get(row, ()))
        lines.append(_line(row, [f"{count:,}" for count in counts[row]], beside))
    return lines


def _line(name: str, cells: Sequence[str], beside: str = "", *, indent: str = "  ") -> str:
    return f"{indent + name:<38}{''.join(f'{cell:>9}' for cell in cells)}   {beside}".rstrip()


def _exclusions(corpus: Corpus) -> list[str]:
    by_reason = defaultdict(list)
    for exclusion in corpus.exclusions:
        by_reason[exclusion.reason].append(exclusion)
    lines = ["Left out" if by_reason else "Nothing was left out."]
    for reason, cases in by_reason.items():
        lines.append(f"  {reason}: {len(cases):,}")
        lines += [f"    {case.id}  {case.detail}".rstrip() for case in cases[:_CASES_SHOWN]]
        if len(cases) > _CASES_SHOWN:
            lines.append(f"    and {len(cases) - _CASES_SHOWN:,} more in corpus.json")
    return lines

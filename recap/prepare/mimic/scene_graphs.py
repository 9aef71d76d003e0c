"""Chest ImaGenome's scene graphs: each frontal image's prior, and what changed since."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from recap.core.console import progress
from recap.core.errors import RecapError
from recap.core.files import decode_text
from recap.core.studies.corpus import Exclusion
from recap.core.studies.observations import Progression, in_order
from recap.prepare.mimic.archives import UnreadableMemberError, open_archive
from recap.prepare.mimic.discovery import find_files
from recap.prepare.mimic.release import Release
from recap.prepare.mimic.samples import pair_fault
from recap.prepare.records import Record

PRIORS = "imagenome"
MAX_GRAPH_BYTES = 8 << 20
MAX_ARCHIVE_BYTES = 64 << 30  # Unpacked.
WHERE = (
    "silver_dataset/scene_graph.zip of the PhysioNet project Chest ImaGenome (physionet.org/content/chest-imagenome)"
)

_NAME = re.compile(r"([\w-]+)_SceneGraph\.json", re.IGNORECASE)
_COMPARISONS = {
    "comparison|yes|improved": Progression.BETTER,
    "comparison|yes|worsened": Progression.WORSE,
    "comparison|yes|no change": Progression.STABLE,
}
_ATTRIBUTES = {
    "Enlarged Cardiomediastinum": ("mediastinal widening", "superior mediastinal mass/enlargement"),
    "Cardiomegaly": ("enlarged cardiac silhouette",),
    "Lung Opacity": ("lung opacity", "airspace opacity", "infiltration"),
    "Lung Lesion": ("lung lesion", "mass/nodule (not otherwise specified)", "multiple masses/nodules"),
    "Edema": ("pulmonary edema/hazy opacity", "vascular congestion", "fluid overload/heart failure"),
    "Consolidation": ("consolidation",),
    "Pneumonia": ("pneumonia",),
    "Atelectasis": ("atelectasis", "linear/patchy atelectasis", "lobar/segmental collapse"),
    "Pneumothorax": ("pneumothorax",),
    "Pleural Effusion": ("pleural effusion",),
    "Fracture": ("rib fracture", "clavicle fracture", "spinal fracture"),
}
_FINDINGS = {f"yes|{name}": finding for finding, names in _ATTRIBUTES.items() for name in names}

# What one relationship says of a region: its progressions, and the findings in it.
_Comparison = tuple[set[Progression], set[str]]


def find_scene_graphs(path: Path) -> Path:
    """`path` is the zip archive, its unpacked folder, or a download that holds either."""
    if not path.exists():
        raise RecapError(f"The scene graphs {path} do not exist. They are {WHERE}.")
    return min(find_files(path, "scene_graph.zip"), default=path)


def link_by_scene_graphs(path: Path, release: Release, records: Sequence[Record]) -> list[Exclusion]:
    """Give the records their priors and progressions, and return what was cut. The others are first visits."""
    path, cut = find_scene_graphs(path), []
    by_id = {record.id: record for record in records}
    by_study = {record.study_id: record for record in reversed(records)}
    with open_archive(path, _NAME, max_member_bytes=MAX_GRAPH_BYTES, max_bytes=MAX_ARCHIVE_BYTES) as archive:
        if release.by_image.keys().isdisjoint(archive.members):
            raise RecapError(f"{path} holds no ID_SceneGraph.json for an image of {release.folder}. Name {WHERE}.")
        with progress("Reading scene graphs", len(records)) as advance:
            for record in records:
                advance()
                if record.prior_only:
                    continue
                exam = release.exams[record.study_id or ""]
                images = [each for each in exam.images if record.id in (each, exam.id) and each in archive.members]
                release.notes["samples without a scene graph, taken as first visits"] += not images
                comparisons: dict[str, list[_Comparison]] = defaultdict(list)
                for dicom_id in images:
                    try:
                        for prior_image, comparison in _comparisons(archive.read(dicom_id)):
                            comparisons[prior_image].append(comparison)
                    except (UnreadableMemberError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
                        cut.append(
                            Exclusion(record.id, "scene graph unreadable (study kept)", archive.members[dicom_id])
                        )
                priors = {}
                for prior_image in comparisons:
                    prior = release.by_image.get(prior_image)
                    if fault := "prior not in the source" if prior is None else pair_fault(exam, prior):
                        cut.append(Exclusion(record.id, f"{fault} (link cut, study kept)", f"prior {prior_image}"))
                    elif prior is not None:
                        priors[prior_image] = prior
                if priors:
                    latest = max(priors, key=lambda image: (priors[image].time or "", image))
                    prior_record = by_id.get(latest) or by_study.get(priors[latest].id)
                    if prior_record is None:
                        cut.append(Exclusion(record.id, "prior excluded (link cut, study kept)", f"prior {latest}"))
                    else:
                        same_study = (image for image in priors if priors[image] is priors[latest])
                        _link(record, prior_record, [each for image in same_study for each in comparisons[image]])
    return cut


def _comparisons(content: bytes) -> Iterator[tuple[str, _Comparison]]:
    """Each relationship's prior image. Its `object_id` is a region of that image: `<DICOM id>_left lung`."""
    for relationship in json.loads(decode_text(content))["relationships"] or ():
        names = _texts(relationship["relationship_names"])
        attributes = (attribute.partition("|")[2] for attribute in _texts(relationship.get("attributes") or []))
        progressions = {_COMPARISONS[name] for name in names if name in _COMPARISONS}
        findings = {_FINDINGS[attribute] for attribute in attributes if attribute in _FINDINGS}
        yield relationship["object_id"].partition("_")[0], (progressions, findings)


def _texts(value: str | list) -> list[str]:
    return [value.lower()] if isinstance(value, str) else [text for each in value for text in _texts(each)]


def _link(record: Record, prior: Record, comparisons: Sequence[_Comparison]) -> None:
    by_finding: dict[str, set[Progression]] = defaultdict(set)
    for progressions, findings in comparisons:
        for finding in sorted(findings):
            by_finding[finding] |= progressions
    record.prior_id = prior.id
    record.progressions = in_order(each for progressions, _ in comparisons for each in progressions)
    # A finding that is better in one region and worse in another has no single progression.
    record.finding_progressions = {finding: min(found) for finding, found in by_finding.items() if len(found) == 1}

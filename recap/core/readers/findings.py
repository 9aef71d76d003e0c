"""Findings as label tables name them, CheXpert's 14 and any other."""

from collections.abc import Mapping

from recap.core.readers.cells import name_key
from recap.core.studies.observations import FINDINGS, NEGATIVE, NO_FINDING, POSITIVE, SUPPORT_DEVICES, Progression

_NAMES = {name_key(finding): finding for finding in FINDINGS} | {
    "airspaceopacity": "Lung Opacity",
    "effusion": "Pleural Effusion",
    "infiltrate": "Infiltration",
    "oedema": "Edema",
}
_CHANGES = {
    (NEGATIVE, POSITIVE): Progression.WORSE,
    (POSITIVE, NEGATIVE): Progression.BETTER,
    (POSITIVE, POSITIVE): Progression.STABLE,
}


def finding_named(name: str) -> str:
    """Our name for a data set's, so that corpora agree: `Effusion` is Pleural Effusion, `rib_lesion` Rib Lesion."""
    words = name.replace("_", " ").split()
    return _NAMES.get(name_key(name)) or " ".join(word[0].upper() + word[1:] for word in words)


def is_disease(finding: str) -> bool:
    return finding not in (NO_FINDING, SUPPORT_DEVICES)


def changes_between(prior: Mapping[str, int], current: Mapping[str, int]) -> dict[str, Progression]:
    """Appeared, went or stayed. Nothing is said of a finding that is unknown or uncertain in either study."""
    pairs = ((finding, (prior.get(finding), label)) for finding, label in current.items() if is_disease(finding))
    return {finding: _CHANGES[pair] for finding, pair in pairs if pair in _CHANGES}

"""Reports that would teach what the chest radiograph does not show."""

import re
from collections.abc import Mapping

from recap.core.studies.observations import NEGATIVE
from recap.reports.labellers.rules import Mention, mentions

CONTRADICTED = "study whose addendum contradicts its report"
OTHER_EXAMINATION = "study whose report also covers another examination"

_ELSEWHERE = re.compile(
    r"""\b(?:(?-i:CTA?|CTPA|MRI?|PET|KUB)|ultrasound|sonogra\w+|tomogra\w+|mammogra\w+|fluorosco\w+
    |skull|head|brain|\w*cranial|fac(?:e|ial)|nasal|orbit\w*|sinuses|mandib\w+|maxill\w+|jaw|neck|cervical
    |[ctl]-?spine|spine|lumb\w+|sacr\w+|coccy\w+|abdom\w+|bowel|colon|kidneys?|liver|pelvi[sc]|pubic|acetabul\w+
    |shoulders?|clavic\w+|scapul\w+|sternum|humer\w+|(?:fore)?arms?|elbows?|olecranon|radi(?:us|al)|ulnar?|wrists?
    |scaphoid|hands?|fingers?|thumbs?|(?:meta)?(?:carp|tars)als?|phalan\w+|extremit\w+|hips?|femur|femoral|thighs?
    |knees?|patell\w+|legs?|tibial?|fibular?|ankles?|malleol\w+|calcane\w+|heels?|foot|feet|toes?)\b""",
    re.IGNORECASE | re.VERBOSE,
)


def text_fault(text: str, sections: Mapping[str, str], *, shared: bool) -> str | None:
    """`shared` tells that the report also belongs to something that is no chest radiograph of the export."""
    if shared and _ELSEWHERE.search(text):
        return OTHER_EXAMINATION
    if added := mentions(sections.get("addendum", "")):
        body = [each for name in ("findings", "impression") for each in mentions(sections.get(name, ""))]
        if any(_contradict(first, second) for first in body + added for second in added):
            return CONTRADICTED
    return None


def _contradict(first: Mention, second: Mention) -> bool:
    if first.finding != second.finding or (first.label == NEGATIVE) == (second.label == NEGATIVE):
        return False
    return {first.side, second.side} != {"left", "right"}

"""What the name of a PNG or JPEG, or of its folder, says of its view."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from recap.core.studies.study import View
from recap.core.studies.views import parse_view
from recap.dicom.studies import DicomStudy, frontal_first

_VIEW_WORD = re.compile(r"(?<![a-z])(?:frontal|front|pa|ap|lateral|lat)(?![a-z])")


def view_in_name(path: Path) -> View:
    """A lateral decubitus film is a frontal one, and "pa_and_lateral" may be either."""
    name = _words(path.stem)
    views = set(map(parse_view, _VIEW_WORD.findall(name) or filter(_VIEW_WORD.fullmatch, [path.parent.name.lower()])))
    return views.pop() if len(views) == 1 and "decub" not in name else View.UNKNOWN


def join_views(studies: Sequence[DicomStudy]) -> list[DicomStudy]:
    """A frontal and a lateral picture whose paths differ only in the view are one study."""
    alike: dict[tuple[Path, str], list[DicomStudy]] = defaultdict(list)
    for study in studies:
        if not study.header.is_dicom:
            path = Path(study.header.path)
            folder = path.parent.parent if _VIEW_WORD.fullmatch(path.parent.name.lower()) else path.parent
            alike[folder, _VIEW_WORD.sub("", _words(path.stem)).strip(" ._-")].append(study)
    joined = set()
    for own in alike.values():
        if len(own) == 2 and sum(study.header.view is View.LATERAL for study in own) == 1:
            own[0].images = frontal_first(study.header for study in own)
            joined.add(own[1])
    return [study for study in studies if study not in joined]


def _words(name: str) -> str:
    """In lower case, with ChestLateral as two."""
    return re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", name).lower()

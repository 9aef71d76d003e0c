"""The view of a radiograph, as sources spell it, and which of a study's images the model reads."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.study import StudyImage, View
from recap.core.tabular.cells import name_key

_SPELLINGS = {
    View.PA: "pa posteroanterior posterioranterior paerect paupright",
    View.AP: "ap anteroposterior anteriorposterior apsupine aperect apsemierect apupright apportable portableap",
    View.FRONTAL: "frontal front f",
    View.LATERAL: "lateral lat l ll rl leftlateral rightlateral xtablelateral",
}
_VIEWS = {spelling: view for view, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# An unknown view may be frontal; a lateral one certainly is not.
_RANKS = {view: rank for rank, view in enumerate((View.PA, View.AP, View.FRONTAL, View.UNKNOWN, View.LATERAL))}
# In a path: a lone letter between separators, or a longer word, which a digit or a capital may end.
_PATH_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z](?![A-Za-z0-9])|[A-Z]{2,}(?![a-z])|[A-Za-z][a-z]+")


@lru_cache(maxsize=1024)
def parse_view(value: str) -> View:
    """Blank, oblique and unheard-of views are unknown."""
    return _VIEWS.get(name_key(value), View.UNKNOWN)


def first_known_view(*values: str) -> View:
    return next((view for view in map(parse_view, values) if view is not View.UNKNOWN), View.UNKNOWN)


def with_views_found(images: Sequence[StudyImage]) -> list[StudyImage]:
    """A study's images, with each unknown view taken from the DICOM header, or else from the path.

    Words that all the paths share name the patient or the folder, not the view.
    """
    words = [{word.lower() for word in _PATH_WORD.findall(image.path)} for image in images]
    shared = set.intersection(*words)
    return [
        StudyImage(image.path, first_known_view(_stated_view(image.path), _named_view(own - shared)))
        if image.view is View.UNKNOWN
        else image
        for image, own in zip(images, words, strict=True)
    ]


def _named_view(words: Iterable[str]) -> View:
    views = set(map(parse_view, words)) - {View.UNKNOWN}
    if len(views) > 1:
        return View.UNKNOWN if View.LATERAL in views else View.FRONTAL
    return views.pop() if views else View.UNKNOWN


def _stated_view(path: str) -> View:
    from recap.dicom.files import is_dicom
    from recap.dicom.header import read_header

    with suppress(RecapError):  # The check of the images reports it.
        if is_dicom(Path(path)):
            return read_header(Path(path)).view
    return View.UNKNOWN


def view_rank(image: StudyImage) -> tuple[int, str]:
    """Lower is better. The path settles a tie between like views, so that the order of rows does not."""
    return _RANKS[image.view], image.path


def frontal_first(images: Iterable[StudyImage]) -> tuple[StudyImage, ...]:
    """PA, AP, other frontal, unknown, lateral."""
    return tuple(sorted(images, key=view_rank))

"""The view of a radiograph, as sources spell it, and which of a study's images the model reads."""

from collections.abc import Iterable
from functools import lru_cache

from recap.core.readers.cells import name_key
from recap.core.studies.study import StudyImage, View

_SPELLINGS = {
    View.PA: "pa posteroanterior posterioranterior paerect paupright",
    View.AP: "ap anteroposterior anteriorposterior apsupine aperect apsemierect apupright apportable portableap",
    View.FRONTAL: "frontal front f",
    View.LATERAL: "lateral lat l ll rl leftlateral rightlateral xtablelateral",
}
_VIEWS = {spelling: view for view, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# An unknown view may be frontal; a lateral one certainly is not.
_RANKS = {view: rank for rank, view in enumerate((View.PA, View.AP, View.FRONTAL, View.UNKNOWN, View.LATERAL))}


@lru_cache(maxsize=1024)
def parse_view(value: str) -> View:
    """Blank, oblique and unheard-of views are unknown."""
    return _VIEWS.get(name_key(value), View.UNKNOWN)


def view_rank(image: StudyImage) -> tuple[int, str]:
    """Lower is better. The path settles a tie, so that the order of rows does not."""
    return _RANKS[image.view], image.path


def frontal_first(images: Iterable[StudyImage]) -> tuple[StudyImage, ...]:
    """PA, AP, other frontal, unknown, lateral."""
    return tuple(sorted(images, key=view_rank))

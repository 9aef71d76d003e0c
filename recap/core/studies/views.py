"""The view of a radiograph, as tables and file names spell it, and which of a study's images the model reads."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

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
_VIEW_WORD = re.compile(r"(?<![a-z])(?:frontal|front|pa|ap|lateral|lat)(?![a-z])")


@lru_cache(maxsize=1024)
def parse_view(value: str) -> View:
    """Blank, oblique and unheard-of views are unknown."""
    return _VIEWS.get(name_key(value), View.UNKNOWN)


def first_known_view(*values: str) -> View:
    return next((view for view in map(parse_view, values) if view is not View.UNKNOWN), View.UNKNOWN)


def views_in_paths(paths: Sequence[str]) -> list[View]:
    """Of one study's images. Words that all the paths share name the patient or the folder, not the view."""
    words = [{word.lower() for word in _PATH_WORD.findall(path)} for path in paths]
    shared = set.intersection(*words)
    return [_named_view(own - shared) for own in words]


def _named_view(words: Iterable[str]) -> View:
    views = set(map(parse_view, words)) - {View.UNKNOWN}
    if len(views) > 1:
        return View.UNKNOWN if View.LATERAL in views else View.FRONTAL
    return views.pop() if views else View.UNKNOWN


def view_in_name(path: Path) -> View:
    """Of a lone file, by its name or else its folder. With no other path to compare, only a plain word counts.

    A lateral decubitus film is a frontal one, and "pa_and_lateral" may be either.
    """
    name = _spaced(path.stem)
    views = set(map(parse_view, _VIEW_WORD.findall(name) or filter(_VIEW_WORD.fullmatch, [path.parent.name.lower()])))
    return views.pop() if len(views) == 1 and "decub" not in name else View.UNKNOWN


def without_view(path: Path) -> tuple[Path, str]:
    """The folder and the name, less what `view_in_name` reads: the same for the views of one study."""
    folder = path.parent.parent if _VIEW_WORD.fullmatch(path.parent.name.lower()) else path.parent
    return folder, _VIEW_WORD.sub("", _spaced(path.stem)).strip(" ._-")


def _spaced(name: str) -> str:
    """In lower case, with ChestLateral as two words."""
    return re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", name).lower()


def view_rank(image: StudyImage) -> tuple[int, str]:
    """Lower is better. The path settles a tie between like views, so that the order of rows does not."""
    return _RANKS[image.view], image.path


def frontal_first(images: Iterable[StudyImage]) -> tuple[StudyImage, ...]:
    """PA, AP, other frontal, unknown, lateral."""
    return tuple(sorted(images, key=view_rank))

"""Lays out a study's subgraph, a band for each finding: prior words → prior observation → observation → words.

Edges that share an observation and a relation are drawn as one line to a row of words.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from recap.core.studies.observations import FINDINGS
from recap.inference.draft import Explanation, GraphEdge
from recap.inference.exports.wording import change_name

_WIDTH = 760
_ROW, _TOP, _BAND_GAP = 23, 38, 7
_LETTER, _PADDING, _GAP = 7.0, 10, 4  # The font is monospaced, so that widths are known.
# Each column's left and right edge.
_PRIOR_WORDS, _PRIOR, _CURRENT, _WORDS = (0, 150), (174, 234), (254, 448), (530, _WIDTH)
_COLUMNS = {"Prior report's words": _PRIOR_WORDS, "Prior": _PRIOR, "Current observation": _CURRENT, "Words": _WORDS}
_WORDS_PER_LIST = 2  # Unless the draft uses more.


@dataclass(frozen=True)
class Node:
    """A box with a word or an observation, in SVG coordinates."""

    text: str
    kind: str  # Its CSS class.
    left: float
    width: float
    y: float


@dataclass(frozen=True)
class Line:
    """One or more edges of the same relation."""

    relation: str
    start: tuple[float, float]
    end: tuple[float, float]
    labelled: bool = False


@dataclass
class GraphLayout:
    """All that the template needs to draw the subgraph as SVG."""

    nodes: list[Node] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    dividers: list[float] = field(default_factory=list)
    width: float = _WIDTH
    height: float = _TOP
    word_count: int = 0
    hidden_count: int = 0

    @property
    def headings(self) -> list[tuple[str, float]]:
        return [(title, sum(column) / 2) for title, column in _COLUMNS.items()]


@dataclass
class _Band:
    """The statuses are "positive", "negative", or empty without such a node. Words are by relation."""

    prior: str = ""
    current: str = ""
    prior_words: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    words: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    used: set[tuple[str, str]] = field(default_factory=set)


def lay_out(explanation: Explanation) -> GraphLayout:
    bands = _bands(explanation.edges, {word.edge for word in explanation.words if word.edge})
    layout = GraphLayout()
    for finding in sorted(bands, key=lambda name: (bands[name].current != "positive", FINDINGS.index(name))):
        _place(layout, finding, bands[finding])
    lists = [words for band in bands.values() for words in (*band.words.values(), *band.prior_words.values())]
    words = set().union(*lists)
    layout.word_count = len(words)
    layout.hidden_count = len(words - {node.text for node in layout.nodes if node.kind in ("word", "used")})
    return layout


def _bands(edges: tuple[GraphEdge, ...], used: set[GraphEdge]) -> dict[str, _Band]:
    bands: dict[str, _Band] = defaultdict(_Band)

    def band_of(node: str) -> _Band | None:
        finding, _, status = node.removeprefix("pre_").partition(":")
        if finding not in FINDINGS:
            return None
        setattr(bands[finding], "prior" if node.startswith("pre_") else "current", status.lower())
        return bands[finding]

    for edge in edges:
        source, destination, relation = band_of(edge.source), band_of(edge.destination), change_name(edge.relation)
        if source and not destination:
            source.words[relation].append(edge.destination)
            if edge in used:
                source.used.add((relation, edge.destination))
        elif destination and not source:
            destination.prior_words[relation].append(edge.source)
    return bands


def _place(layout: GraphLayout, finding: str, band: _Band) -> None:
    before = [(relation, _wrap(words, _PRIOR_WORDS)[0]) for relation, words in band.prior_words.items()]
    after = [(relation, row) for relation in band.words for row in _wrap(_chosen(band, relation), _WORDS)]
    height = _ROW * max(1, len(before), len(after))
    middle = layout.height + (height - _ROW) / 2

    for index, (relation, row) in enumerate(before):
        y = middle + _ROW * (index - (len(before) - 1) / 2)
        layout.nodes += _row(row, _PRIOR_WORDS[1] + _GAP - sum(_width(word) + _GAP for word in row), y, set())
        layout.lines.append(Line(relation, (_PRIOR_WORDS[1], y), (_PRIOR[0], middle)))
    if band.prior:
        text = "present" if band.prior == "positive" else "absent"
        layout.nodes.append(Node(text, band.prior, _PRIOR[0], _PRIOR[1] - _PRIOR[0], middle))
    if band.prior and band.current:
        layout.lines.append(Line("observation", (_PRIOR[1], middle), (_CURRENT[0], middle)))
    layout.nodes.append(Node(finding, band.current or "unmentioned", _CURRENT[0], _CURRENT[1] - _CURRENT[0], middle))
    for index, (relation, row) in enumerate(after):
        y = middle + _ROW * (index - (len(after) - 1) / 2)
        layout.nodes += _row(row, _WORDS[0], y, {word for under, word in band.used if under == relation})
        layout.lines.append(Line(relation, (_CURRENT[1], middle), (_WORDS[0], y), labelled=True))

    layout.dividers.append(layout.height - (_ROW + _BAND_GAP) / 2)
    layout.height += height + _BAND_GAP


def _chosen(band: _Band, relation: str) -> list[str]:
    """Every word that the draft uses, and the list's first few."""
    used = [word for word in band.words[relation] if (relation, word) in band.used]
    others = [word for word in band.words[relation] if word not in used]
    return used + others[: max(0, _WORDS_PER_LIST - len(used))]


def _width(word: str) -> float:
    return len(word) * _LETTER + _PADDING


def _wrap(words: list[str], column: tuple[int, int]) -> list[list[str]]:
    rows: list[list[str]] = [[]]
    for word in words:
        if rows[-1] and sum(_width(placed) + _GAP for placed in rows[-1]) + _width(word) > column[1] - column[0]:
            rows.append([])
        rows[-1].append(word)
    return rows


def _row(words: list[str], left: float, y: float, used: set[str]) -> list[Node]:
    nodes = []
    for word in words:
        nodes.append(Node(word, "used" if word in used else "word", left, _width(word), y))
        left += _width(word) + _GAP
    return nodes

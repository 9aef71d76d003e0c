"""A graph for people: its word lists as a table, a drawing or GraphML."""

import io
from dataclasses import replace

from graph_builder.graph import WORD_RELATIONS, Association, Head, ProgressionGraph, Relation
from recap.core.errors import RecapError, look_up
from recap.core.studies.observations import OBSERVATIONS, PROGRESSION_NAMES

_OBSERVATIONS = {each.finding: each for each in OBSERVATIONS if each.positive} | {
    str(each): each for each in OBSERVATIONS
}
_COLOURS = {
    Relation.SPATIAL: "#0072b2",
    Relation.BETTER: "#009e73",
    Relation.WORSE: "#d55e00",
    Relation.STABLE: "#666666",
}
_ROW_INCHES = 0.22


def selected(graph: ProgressionGraph, observation: str | None, progression: str | None) -> ProgressionGraph:
    """The lists of one observation, or of one progression, or both. The names are as a user typed them."""
    observations = OBSERVATIONS if observation is None else [look_up("observation", observation, _OBSERVATIONS)]
    relations = [Relation.SPATIAL, *WORD_RELATIONS[:-1]]
    if progression is not None:
        relations = [Relation.of(look_up("progression", progression, PROGRESSION_NAMES))]
    heads = [(each, relation) for each in observations for relation in relations]
    if not (words := {head: graph.words[head] for head in heads if graph.words.get(head)}):
        asked = ", ".join(filter(None, (observation, progression))) or "any observation"
        raise RecapError(f"The graph has no words for {asked}: the training reports state that too seldom.")
    return replace(graph, words=words)


def _words(graph: ProgressionGraph, head: Head) -> list[tuple[str, Association | None]]:
    return [(word, graph.associations.get(head, {}).get(word)) for word in graph.words[head]]


def as_text(graph: ProgressionGraph) -> str:
    blocks = []
    for head in graph.words:
        lines = [f"{head[0]}, {head[1].name.lower()}", f"  {'word':20}{'PMI':>7}{'together':>10}{'word in all':>13}"]
        for word, found in _words(graph, head):
            figures = f"{found.pmi:7.2f}{found.together:10,}{found.word_count:13,}" if found else f"{'-':>7}"
            lines.append(f"  {word:20}{figures}")
        blocks.append("\n".join(lines))
    if not graph.associations:
        blocks.append("This file holds ranks and no counts. `recap graph CORPUS --out FILE.json` writes both.")
    return "\n\n".join(blocks)


def as_graphml(graph: ProgressionGraph) -> bytes:
    import networkx

    whole = networkx.MultiDiGraph()
    for head in graph.words:
        whole.add_node(str(head[0]), kind="observation")
        for rank, (word, found) in enumerate(_words(graph, head), 1):
            whole.add_node(word, kind="word")
            figures = found._asdict() if found else {}
            key = f"e{whole.number_of_edges()}"  # GraphML wants each edge's id to be unique.
            whole.add_edge(str(head[0]), word, key, relation=head[1].name.lower(), rank=rank, **figures)
    stream = io.BytesIO()
    networkx.write_graphml(whole, stream)
    return stream.getvalue()


def as_svg(graph: ProgressionGraph) -> bytes:
    """One observation, its relations and their words, from left to right. A line's width is its word's PMI."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = sum(len(words) + 1 for words in graph.words.values())
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "recap", "text.parse_math": False}):
        figure = Figure(figsize=(9, _ROW_INCHES * (rows + 2)))
        axes, row = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(rows + 1, -1)), 1
        axes.set_axis_off()
        for head in graph.words:
            colour, middle = _COLOURS[head[1]], row + (len(graph.words[head]) - 1) / 2
            axes.plot([0.17, 0.42], [rows / 2, middle], color=colour)
            for word, found in _words(graph, head):
                axes.plot([0.42, 0.64], [middle, row], color=colour, linewidth=0.3 + (found.pmi if found else 1))
                figures = f"  (PMI {found.pmi:.2f}, n = {found.together:,})" if found else ""
                axes.text(0.65, row, word + figures, va="center", fontsize=9)
                row += 1
            box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour}
            axes.text(0.42, middle, head[1].name.lower(), ha="center", va="center", bbox=box)
            row += 1
        box = {"boxstyle": "round", "facecolor": "white"}
        axes.text(0.17, rows / 2, str(next(iter(graph.words))[0]), ha="center", va="center", bbox=box)
        stream = io.BytesIO()
        figure.savefig(stream, format="svg", metadata={"Date": None})
    return stream.getvalue()

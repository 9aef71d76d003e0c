from graph_builder.graph import ProgressionGraph, Relation
from graph_builder.subgraph import subgraph
from recap.core.studies.observations import Observation, Progression

EDEMA, NO_EDEMA, FRACTURE = Observation("Edema", True), Observation("Edema", False), Observation("Fracture", True)
GRAPH = ProgressionGraph(
    {
        (EDEMA, Relation.SPATIAL): ("mild", "severe"),
        (EDEMA, Relation.WORSE): ("new",),
        (NO_EDEMA, Relation.BETTER): ("resolved",),
        (NO_EDEMA, Relation.WORSE): ("larger",),
        (FRACTURE, Relation.SPATIAL): ("rib",),
    },
    "test",
)


def test_a_follow_up_leads_from_the_prior_words_to_the_current_ones():
    part = subgraph(
        GRAPH,
        [NO_EDEMA, FRACTURE],
        progressions=[Progression.BETTER],
        prior_observations=[EDEMA],
        prior_words={"new", "mild", "rib", "the"},
    )
    assert set(part.edges) == {
        ("mild", Relation.SPATIAL, "pre_Edema:Positive"),
        ("new", Relation.WORSE, "pre_Edema:Positive"),
        ("pre_Edema:Positive", Relation.OBSERVATION, "Edema:Negative"),
        ("Edema:Negative", Relation.OBSERVATION, "Fracture:Positive"),
        ("Fracture:Positive", Relation.OBSERVATION, "Edema:Negative"),
        ("Edema:Negative", Relation.BETTER, "resolved"),
        ("Fracture:Positive", Relation.SPATIAL, "rib"),
    }
    assert part.candidates == ("resolved", "rib")
    assert set(part.nodes) == {node for source, _, target in part.edges for node in (source, target)}


def test_a_first_visit_has_spatial_edges_alone():
    assert subgraph(GRAPH, [EDEMA]).candidates == ("mild", "severe")

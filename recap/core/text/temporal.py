"""The temporal entities of Bannur et al. (2023), as listed in RECAP's Appendix A.2."""

# fmt: off
TEMPORAL_WORDS = frozenset({
    "bigger", "change", "cleared", "constant", "decrease", "decreased", "decreasing", "elevated", "elevation",
    "enlarged", "enlargement", "enlarging", "expanded", "greater", "growing", "improved", "improvement", "improving",
    "increase", "increased", "increasing", "larger", "new", "persistence", "persistent", "persisting", "progression",
    "progressive", "reduced", "removal", "resolution", "resolved", "resolving", "smaller", "stability", "stable",
    "stably", "unaltered", "unchanged", "unfolded", "worse", "worsen", "worsened", "worsening",
})
# fmt: on

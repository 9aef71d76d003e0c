"""The phantom cohort: synthetic patients, with drawn radiographs and templated reports, over several visits.

`cohort` samples each patient's `findings`, which `drawing` and `reports` render. `writing` saves the cohort as a
corpus, and `archive` as a hospital's export.
"""

from recap.phantom.templates import ATTRIBUTE_WORDS, DIRECTION_WORDS
from recap.phantom.writing import write_corpus, write_source

__all__ = ["ATTRIBUTE_WORDS", "DIRECTION_WORDS", "write_corpus", "write_source"]

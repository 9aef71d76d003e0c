"""The phantom cohort: invented patients, with drawn radiographs and written reports, over several visits."""

from recap.phantom.cohort import VERSION
from recap.phantom.findings import PHANTOM_FINDINGS
from recap.phantom.phrases import ATTRIBUTE_WORDS, DIRECTION_WORDS
from recap.phantom.writing import write_corpus, write_source

__all__ = ["ATTRIBUTE_WORDS", "DIRECTION_WORDS", "PHANTOM_FINDINGS", "VERSION", "write_corpus", "write_source"]

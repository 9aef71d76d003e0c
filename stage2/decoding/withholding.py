"""Post-editing: removes what the model had no means to know from a draft.

That is a change that it could not see, and anything of a finding that it cannot assess. The labeller has the last word
on each sentence.
"""

from recap.core.text.readable import readable
from recap.core.text.vocabulary import UNKNOWN
from recap.reports.labellers.reading import read_sentence
from recap.reports.prior_references import compares, without_comparisons
from recap.reports.sentences import split_sentences
from stage2.data.cases import Case
from stage2.data.evidence import sentences_of
from stage2.decoding.pruning import pruned, speaks_of


def _sees_change(case: Case) -> bool:
    """A prior report says what there was, but only the prior image shows how it looked."""
    return case.prior is not None and case.prior.image is not None


def _is_given(sentence: str, case: Case) -> bool:
    """Whether the changes that it states are the case's own, which without a prior image only the user can give."""
    reading, changes = read_sentence(sentence), dict(case.finding_progressions)
    if not reading.progressions or not set(reading.progressions) <= set(case.progressions):
        return False
    stated = [mention for mention in reading.mentions if mention.progression]
    return not changes or (bool(stated) and all(changes.get(each.finding) == each.progression for each in stated))


def _without_unseen_change(sentence: str, case: Case) -> list[str]:
    if _sees_change(case) or not compares(sentence) or _is_given(sentence, case):
        return [sentence]
    return without_change(sentence)


def without_change(sentence: str) -> list[str]:
    return split_sentences(without_comparisons(sentence).lower().replace(UNKNOWN.lower(), UNKNOWN))


def silent_on(sentence: str, findings: frozenset[str], present: frozenset[str] = frozenset()) -> list[str]:
    """What is left that says nothing of `findings`, and calls nothing normal that shows one of `present`."""

    def is_silent(text: str) -> bool:
        # In the text that people read, a dropped placeholder may join two words into a name.
        return not (findings or present) or not any(
            speaks_of(form, findings, present) for form in (text, readable(text))
        )

    return [sentence] if is_silent(sentence) else list(filter(is_silent, pruned(sentence, findings, present)))


def rewritten(written: str, parts: list[str]) -> list[str]:
    """The sentences that stand for `written`, of which `parts` are left."""
    sentence = written.removesuffix(" .")
    if "nodule" not in sentence:  # The labeller's plain name for any lesion, which would shrink a mass.
        parts = [part.replace("nodule", "lung lesion") for part in parts]
    return [written] if parts == [sentence] else [f"{part} ." for part in parts]


def supported(draft: str, case: Case, *, ban_false_priors: bool) -> str:
    """`draft`, in cleaned tokens, with each sentence as it is, reworded or left out."""
    kept = []
    for written in sentences_of(draft):
        sentence = written.removesuffix(" .")
        parts = _without_unseen_change(sentence, case) if ban_false_priors else [sentence]
        kept += rewritten(written, [each for part in parts for each in silent_on(part, frozenset(case.not_assessed))])
    return " ".join(kept)

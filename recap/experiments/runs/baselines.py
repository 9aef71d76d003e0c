"""Drafts that need no model, and the derangement of patients for the shuffled control."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.metrics.nlg.text import constant_bleu
from recap.metrics.protocols import Protocol


def best_constant(corpus: Corpus, protocol: Protocol, limit: int | None) -> str:
    """The training report with the highest BLEU-4 on validation; of equals, the first."""
    reports = list(dict.fromkeys(study.report for study in corpus.split("train")[:limit]))
    references = protocol.prepare_references([study.report for study in corpus.split("val")[:limit]], corpus)
    return reports[int(constant_bleu([protocol.clean(report) for report in reports], references).argmax())]


def derange_patients(studies: Sequence[Study], seed: int) -> list[Study]:
    """For each study, one of another patient. There must be two patients.

    Follow-ups change places among themselves, as do first visits, unless one patient has over half of them.
    """
    random = np.random.default_rng(seed)
    donors: dict[str, Study] = {}
    for follow_up in (False, True):
        patients = defaultdict(list)
        for study in studies:
            if (study.prior_id is not None) == follow_up:
                patients[study.patient_id].append(study)
        groups = list(patients.values())
        ring = [study for index in random.permutation(len(groups)) for study in groups[index]]
        # A patient's studies stand together, so a turn by the longest such stretch leads to another patient.
        turn = max(map(len, groups), default=0)
        for place, study in enumerate(ring):
            if 2 * turn <= len(ring):
                donors[study.id] = ring[(place + turn) % len(ring)]
            else:
                others = [other for other in studies if other.patient_id != study.patient_id]
                donors[study.id] = others[random.integers(len(others))]
    return [donors[study.id] for study in studies]

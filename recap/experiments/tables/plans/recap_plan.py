"""RECAP's rows and ablations."""

from recap.core.errors import RecapError
from recap.core.settings.loading import as_flat, updated
from recap.core.settings.schema import Ablation, Settings
from recap.core.studies.corpus import Corpus
from recap.experiments.tables.plans.base import ABLATION_NAMES, Plan, Variant

# Each of our additions to the method, with the value that leaves it out. Sizes, encoders and schedules are not.
PAPER_METHOD = {
    "encoder.views": 1,
    "encoder.finding_grid": None,
    "stage1.thresholds": "fixed",
    "stage1.folds": 1,
    "stage1.chance_test": False,
    "stage1.size_head": False,
    "stage2.grounded": False,
    "stage2.reads_indication": False,
    "stage2.writes_impression": False,
    "stage2.spliced_share": 0,
    "stage2.reads_negatives": True,
    "stage2.extra_loss": None,
    "stage2.constraints.similarity": 0,
    "stage2.constraints.contrastive": 0,
    "stage2.constraints.structural": 0,
    "history.priors": 1,
    "history.elapsed": False,
    "history.rewrite_first_visits": False,
    "history.dropout": 0,
    "history.partial_dropout": 0,
    "generation.guidance": 0,
    "generation.samples": 0,
    "generation.compose": False,
    "generation.ban_false_priors": False,
    "generation.ban_unknown": False,
    "generation.operating_point": "f1",
}


class RecapPlan(Plan):
    """The paper's Table 4. RECAP is the paper's method alone, and RECAP+ has any of our additions."""

    is_baseline = False

    def __init__(self, settings: Settings) -> None:
        self.settings, self.ablation = settings, settings.ablation
        self.row_name = "RECAP" if PAPER_METHOD.items() <= as_flat(settings).items() else "RECAP+"
        self.alias, self.uses_prior = self.ablation.value, self.ablation.uses_prior

    def runs(self, corpus: Corpus, *, seeds: int | None, ablations: bool | None) -> list[Variant]:
        """By default three seeds and the ablations on the phantom, and one run elsewhere."""
        if self.ablation is not Ablation.NONE:
            raise RecapError(
                "The tables start from the full model. Leave the setting ablation out, and give --ablations."
            )
        synthetic, first = corpus.provenance.synthetic, self.settings.seed
        is_ablated = synthetic if ablations is None else ablations
        plan = []
        for seed in range(first, first + (seeds or (3 if synthetic else 1))):
            full = updated(self.settings, {"seed": seed})
            plan.append(Variant(Ablation.NONE.value, full))
            plan += [
                Variant(each.value, updated(full, {"ablation": each}), donor=full if each.uses_observations else None)
                for each in ABLATION_NAMES
                if is_ablated and each is not Ablation.NONE
            ]
        return plan

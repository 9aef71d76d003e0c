from recap.experiments.runs.folder import ScoreFolder
from recap.experiments.tables.comparing import compare
from recap.experiments.tables.layouts import main_table, paired_table
from recap.metrics.base import Display, Metric, per_study
from recap.metrics.predictions import Prediction
from recap.metrics.registry import METRICS
from recap.metrics.scoring import score


class ExactMatch(Metric):
    widths = {"exact": 1}  # noqa: RUF012
    scores = {"exact_match": Display("Exact match", "EM", ("main", "paired"))}  # noqa: RUF012

    def extract(self, studies):
        return {"exact": per_study(str.__eq__, studies.hypotheses, studies.references)}

    def compute(self, samples):
        return {"exact_match": samples.mean(samples.arrays["exact"])[:, 0]}


def test_a_listed_metric_reaches_scores_intervals_tests_and_tables(tmp_path):
    def scored(name, right):
        rows = [Prediction(str(n), "Edema." if n < right else "A mass.", "Edema.") for n in range(4)]
        scores = score(rows, meteor=False, resamples=20)
        ScoreFolder(tmp_path / name).save(scores)
        return scores

    scored("earlier", 2)
    METRICS.append(ExactMatch())
    try:
        _, better = scored("worse", 1), scored("better", 3)
        assert better.as_dict()["exact_match"] == 0.75 and "exact_match" in better.as_dict()["intervals"]
        assert "Exact match" in better.as_text()
        results = compare([tmp_path / name for name in ("worse", "better", "earlier")])
        main, paired = main_table(results), paired_table(results)
    finally:
        METRICS.pop()
    assert main.columns[-1] == paired.columns[-1] == "EM"
    assert [line.cells[-1] and line.cells[-1].value for line in main.lines[:3]] == [0.25, 0.75, None]
    assert paired.lines[0].cells[-1].value == 0.5

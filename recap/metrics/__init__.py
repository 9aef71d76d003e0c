"""Scores of drafts and of Stage 1's predictions.

As in sacrebleu, a metric extracts sufficient statistics from each study and computes its scores from their sums, so
subsets, intervals and significance tests never need the reports again.

- `registry`: the list of metrics, and the place to add one.
- `scoring`: `score`, from predictions to `Statistics` and `Scores`.
- `api`: `recap.score`, the same for Python.
- `added`: the user's metrics, and those of `model_based`, which alone load torch.
- `bootstrap`: confidence intervals and the paired test.
- `signature`: what must be equal before two scores are compared.
- `protocols`: how each paper tokenises and cuts the text.
- `classification`: AUROC, calibration and F1 of Stage 1.
"""

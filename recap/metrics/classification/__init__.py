"""Scores of Stage 1 as a classifier: AUROC, average precision, calibration, and the F1 of the paper."""

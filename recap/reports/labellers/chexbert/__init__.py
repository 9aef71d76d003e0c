"""CheXbert (Smit et al., EMNLP 2020), the labeller behind published clinical F1."""

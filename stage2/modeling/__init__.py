"""The paper's equations for Stage 2 (Section 3.3), and nothing else."""

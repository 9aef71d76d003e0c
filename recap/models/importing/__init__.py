"""Reading the checkpoints of RECAP's authors."""

"""From studies to Stage 2's batches."""

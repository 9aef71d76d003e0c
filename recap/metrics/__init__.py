"""Scores of drafts and of observations. Nothing here imports torch."""

"""Cleaning, sentences, temporal words and the vocabulary."""

"""Tokenisation (cleaners.py), the vocabulary, and detokenisation (readable.py)."""

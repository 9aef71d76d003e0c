"""What a corpus holds, for a person to check before training on it."""

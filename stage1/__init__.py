"""Stage 1: observations and progressions from the radiographs."""

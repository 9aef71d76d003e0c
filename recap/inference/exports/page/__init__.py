"""A draft and its explanation as one HTML page, which needs no script and no network."""

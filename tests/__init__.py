"""A regular package, or the `tests` that radgraph installs would be imported in its place."""

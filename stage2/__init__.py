"""Stage 2: the report, from the images, the prior record, the observations and the graph."""

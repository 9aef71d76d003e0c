"""`python -m graph_builder`, which is `recap graph`."""

from graph_builder.cli import main

main()

"""Benchmark tables: from run folders to Markdown, LaTeX, CSV and plots.

`variants` plans the runs and `benchmark` trains them. `systems` reads them as rows, `comparing` bootstraps those into
`Results`, `layouts` arranges each table, and `formats` writes it.
"""

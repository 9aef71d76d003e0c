"""Benchmark tables: from run folders to Markdown, LaTeX, CSV and plots."""

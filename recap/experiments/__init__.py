"""From a corpus to tables: runs, controls, tables and the review."""

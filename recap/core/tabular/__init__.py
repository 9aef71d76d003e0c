"""Users' tables, and the cells and dates in them.

`reading.read_table` is the entry point. A file type is a module with `read_rows`, as delimited.py is.
"""

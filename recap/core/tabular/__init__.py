"""Users' tables, and the cells and dates in them."""

"""Studies, their observations, and the corpus that holds them."""

"""The generative model of linked tables: first each person's row, then their rows elsewhere."""

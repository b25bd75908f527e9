"""Penalised likelihood on arrays: families, passes over the rows, criteria and the search."""

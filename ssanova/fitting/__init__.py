"""From a formula and its rows to a tuned fit: the model space, its ranks, and the outer parameters."""

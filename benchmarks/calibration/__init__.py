"""Simulations that check intervals, tests and accuracy against a known truth."""

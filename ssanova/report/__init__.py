"""Summaries and plots. statsmodels and matplotlib are imported on first use."""

"""Fitting and predicting on a Dask DataFrame, a partition at a time. Dask is imported on first use."""

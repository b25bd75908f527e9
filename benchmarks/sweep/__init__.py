"""Random models on simulated data with a known truth, and a judge of their fits.

A case is a function of its seed. To add a feature, add a line to its table in `covariates`, `terms`,
`responses` or `options`. Seeds that do not draw the new feature keep their cases.
"""

"""Smoothing Spline ANOVA."""

"""Marginal eigenfunctions, their tensor products, and design rows."""

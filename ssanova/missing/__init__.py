"""Quadrature penalised likelihood (QPLE) for partly missing covariates."""

"""Regressions, correlations and factors, from Gram matrices."""

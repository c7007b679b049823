"""Bayesian regression on products of ramps, from sums over the rows."""

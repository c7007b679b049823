"""Featurizers: the statistical choices in encoding a column."""

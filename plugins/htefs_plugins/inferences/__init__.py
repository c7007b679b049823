"""Inferences: an average and intervals for a fitted effect model."""

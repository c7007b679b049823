"""Validation and encoding of a DataFrame as a Problem."""

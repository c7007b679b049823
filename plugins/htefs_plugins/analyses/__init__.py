"""Findings about a result. Each is a section of the report."""

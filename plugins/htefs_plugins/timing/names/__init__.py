"""Parsing of column names and descriptions, for the timing sources and the stage."""

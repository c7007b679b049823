"""Tests of significance: which methods of a study differ."""

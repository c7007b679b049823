"""Classifies each column as pre-treatment or post-treatment."""

"""Designs: each recasts a study as it was run as an ordinary problem, or refuses it."""

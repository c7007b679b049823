"""Monitors: whether new rows are like the fitted ones."""

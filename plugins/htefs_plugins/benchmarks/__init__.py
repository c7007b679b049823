"""Compares methods on datasets: reads a config, executes and stores the runs, and writes tables."""

"""The shipped estimator plugins."""

"""The shipped discoverer plugins."""

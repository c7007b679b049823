"""The shipped recipe plugins."""

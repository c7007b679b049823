"""The shipped scorer plugins."""

"""The shipped independence plugins."""

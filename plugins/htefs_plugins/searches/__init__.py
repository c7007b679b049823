"""The shipped search plugins."""

"""The shipped dataset plugins."""

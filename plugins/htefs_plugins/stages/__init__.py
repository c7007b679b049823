"""The shipped stage plugins."""

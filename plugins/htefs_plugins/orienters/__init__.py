"""The shipped orienter plugins."""

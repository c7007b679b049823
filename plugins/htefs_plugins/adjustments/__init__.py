"""The shipped adjustment plugins."""

"""The published benchmarks whose files are downloaded, or read from a directory of the user."""

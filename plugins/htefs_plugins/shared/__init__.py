"""What several plugins use, by subject."""

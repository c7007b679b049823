"""Reading, type inference, encoding and writing of tables."""

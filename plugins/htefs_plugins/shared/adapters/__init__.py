"""Other libraries' models, fitted to a Problem."""

"""What BNN and TARNet share."""

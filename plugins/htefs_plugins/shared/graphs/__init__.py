"""What discoverers, tests, orienters and adjustment rules share."""

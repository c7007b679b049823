"""`adaptive` for a continuous treatment: a curve, plus modifier functions that each scale a shape of their own."""

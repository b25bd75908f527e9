"""What a fit says: predictions, intervals, tests, differences and projections."""

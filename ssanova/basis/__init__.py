"""The functions of each factor, and their tensor products."""

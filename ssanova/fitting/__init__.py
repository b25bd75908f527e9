"""The search for the best fit: ranks, smoothing parameters, kernel shapes and the noise."""

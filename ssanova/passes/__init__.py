"""Design rows and their cross-products, in numpy or in compiled loops."""

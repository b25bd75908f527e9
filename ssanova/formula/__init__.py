"""From text to terms, and from a data frame to checked arrays: the only door for data."""

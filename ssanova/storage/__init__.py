"""Saved fits. docs/saved-fits.md has the format, which every later release must go on reading."""

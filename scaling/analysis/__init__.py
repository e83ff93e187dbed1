"""Analyses of a stored study. Each returns an immutable value that `report` renders."""

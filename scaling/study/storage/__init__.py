"""A study on disk: its manifest, scores, rows and derived tables."""

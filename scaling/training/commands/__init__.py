"""Training by an external command: its arguments, its process, and the files that it exchanges."""

"""The `scaling` command: argument parsing and terminal output."""
